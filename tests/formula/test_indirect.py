"""The examples that follow tables and offsets, each against NumPy."""

import numpy as np
from numerics import bf16, e2m1, e4m3, f32, microscaled, offsets, peak, saturated, scattered


def test_kv_write(example, random):
    k, v, slots = random(5, 8, 128), random(5, 8, 128), random.slots(12, 5)
    scales, cache = np.array([0.01, 0.3], f32), random(2, 12, 8, 128, dtype=e4m3)
    after = [
        scattered(cache[i], slots, saturated(x.astype(f32) / scales[i], e4m3)) for i, x in enumerate([k, v])
    ]
    example(dict(T=5, P=12, k=k, v=v, slots=slots, scales=scales, cache=cache), cache=np.stack(after))


def test_kv_read_by_slot(example, random):
    cache, slots = random(3, 8, 16, 16, 8), random.integers(48, 21, dtype=np.int64)
    example(
        dict(T=21, P=3, cache=cache, slots=slots), k=cache.transpose(0, 3, 1, 2, 4).reshape(48, -1)[slots]
    )


def test_kv_write_dynamic_8bit(example, random):
    k, slots = random(5, 8, 128), random.slots(12, 5)
    cache, scales = random(12, 8, 128, dtype=e4m3), random(8, 12, dtype=f32)
    s = peak(k) / 448
    example(
        dict(T=5, P=12, k=k, slots=slots, cache=cache, scales=scales),
        cache=scattered(cache, slots, saturated(k * (1 / s), e4m3)),
        scales=scattered(scales.T, slots, s[..., 0]).T,
    )


def test_kv_write_4bit(example, random):
    k, slots = random(5, 32, 32), random.slots(12, 5)
    (q, s), (cache, scales) = microscaled(k, e2m1), microscaled(random(12, 32, 32), e2m1)
    inputs = dict(T=5, P=12, k=k, slots=slots, cache=cache, scales=scales)
    example(inputs, cache=scattered(cache, slots, q), scales=scattered(scales, slots, s))


def test_mla_concat_cache(example, random):
    latent, rotary, slots, cache = random(5, 512), random(5, 64), random.slots(12, 5), random(12, 576)
    inputs = dict(T=5, P=12, latent=latent, rotary=rotary, slots=slots, cache=cache)
    example(inputs, cache=scattered(cache, slots, np.hstack([latent, rotary])))


def test_mla_concat_qk(example, random):
    plain, rotary = random(3, 128, 128), random(3, 1, 64)
    example(dict(T=3, plain=plain, rotary=rotary), k=np.concatenate([plain, rotary.repeat(128, 1)], 2))


def test_fp8_record_cache_read(example, random):
    latent, scales, rotary = random(12, 512, dtype=e4m3), random(12, 4, dtype=f32), random(12, 64)
    cache, slots = np.hstack([x.view(np.uint8) for x in (latent, scales, rotary)]), random.integers(12, 5)
    rows = np.hstack([(latent.astype(f32) * scales.repeat(128, 1)).astype(bf16), rotary])
    example(dict(T=5, P=12, cache=cache, slots=slots), out=rows[slots])


def test_paged_append_indptr(example, random):
    sequence, position = np.array([[0, 0, 0, 1, 2, 2], [15, 16, 17, 3, 31, 32]], np.int32)
    owned = [[4, 1], [5], [0, 3, 2]]
    k, cache = random(6, 8, 128, dtype=np.float16), random(6, 8, 16, 128, dtype=np.float16)
    after = cache.copy()
    for row, b, p in zip(k, sequence, position, strict=True):
        after[owned[b][p // 16], :, p % 16] = row
    tables = dict(first_page=offsets([2, 1]), pages=np.concatenate(owned, dtype=np.int32))
    example(
        dict(T=6, B=3, U=6, P=6, k=k, sequence=sequence, position=position, cache=cache, **tables),
        cache=after,
    )


def test_paged_gather_ragged(example, random):
    cache, table, lengths = random(8, 16, 576), random.integers(8, 4, 2), [24, 0, 29, 17]
    out = np.vstack([cache[pages].reshape(-1, 576)[:n] for pages, n in zip(table, lengths, strict=True)])
    example(dict(T=70, B=4, W=2, P=8, cache=cache, table=table, starts=offsets(lengths)), out=out)


def test_conv_state_shift(example, random):
    x, starts, state = random(13, 1024), offsets([1, 4, 0, 2, 3, 3]), random(9, 3, 1024)
    slots = random.slots(9, 6, dtype=np.int32)
    shifted = [
        np.vstack([state[slot], new])[-3:] for slot, new in zip(slots, np.split(x, starts[1:-1]), strict=True)
    ]
    inputs = dict(T=13, B=6, P=9, x=x, starts=starts, slots=slots, state=state)
    example(inputs, state=scattered(state, slots, np.stack(shifted)))


def test_multi_layer_block_copy(example, random):
    caches, pairs = random(3, 6, 2048), np.array([[1, 2], [0, 5], [1, 3]])
    after = caches.copy()
    after[:, pairs[:, 1]] = caches[:, pairs[:, 0]]
    example(dict(L=3, P=6, U=3, caches=caches, pairs=pairs), caches=after)


def test_multi_layer_kv_offload(example, random):
    caches, slots, before = random(3, 2, 9, 1024), random.slots(9, 4), random(2, 3, 4, 1024)
    out = np.where(slots[:, None] >= 0, caches.transpose(1, 0, 2, 3)[:, :, slots], before)
    example(dict(L=3, P=9, T=4, caches=caches, slots=slots, out=before), out=out)


def test_moe_permute(example, random):
    x, rows, y = random(3, 2048), random.slots(30, 3, 8, dtype=np.int32), random(30, 2048)
    example(dict(T=3, R=30, x=x, rows=rows, y=y), y=scattered(y, rows.reshape(-1), x.repeat(8, 0)))


def test_moe_permute_quant(example, random):
    x, tokens = random(3, 90, 32), random.integers(3, 12)
    q, scales = microscaled(x[tokens], e2m1)
    example(dict(T=3, R=12, x=x, tokens=tokens), q=q, scales=scales)


def test_expert_group_pad(example, random):
    x, starts = random(40, 2048), offsets([5, 0, 33, 2])
    groups = [
        np.vstack([rows, np.zeros((-len(rows) % 32, 2048), bf16)]) for rows in np.split(x, starts[1:-1])
    ]
    y = np.vstack([*groups, np.zeros((3, 2048), bf16)])
    example(dict(T=40, E=4, R=131, x=x, starts=starts, padded_starts=offsets(map(len, groups))), y=y)


def test_lengths_to_offsets(example, random):
    lengths = random.integers(100, 300)
    example(dict(E=300, lengths=lengths), starts=offsets(lengths + -lengths % 32))


def test_fill_past_device_count(example, random):
    experts = random.integers(256, 100, 8)
    after = experts.copy()
    after[37:] = -1
    example(dict(T=100, count=np.int32(37), experts=experts), experts=after)


def ragged_batch(random):
    lengths = np.array([7, 0, 9, 4])
    x, padded = random(20, 1024), np.zeros((4, 9, 1024), bf16)
    padded[np.arange(9) < lengths[:, None]] = x
    return dict(T=20, B=4, S=9, starts=offsets(lengths)), x, padded


def test_varlen_pad(example, random):
    inputs, x, padded = ragged_batch(random)
    example(dict(x=x, **inputs), padded=padded)


def test_varlen_unpad(example, random):
    inputs, x, padded = ragged_batch(random)
    example(dict(padded=padded, **inputs), x=x)


def test_page_indices_flatten(example, random):
    table, requests, lengths = random.integers(999, 6, 50), random.integers(6, 4), [50, 0, 13, 1]
    pages = np.concatenate([table[request, :n] for request, n in zip(requests, lengths, strict=True)])
    example(dict(R=6, W=50, B=4, U=64, table=table, requests=requests, starts=offsets(lengths)), pages=pages)


def test_slot_position_metadata(example, random):
    new, lengths, table = [20, 1, 0, 5], np.array([20, 47, 9, 34], np.int32), random.integers(99, 4, 3)
    tokens = [(b, p) for b in range(4) for p in range(lengths[b] - new[b], lengths[b])]
    positions = np.array([p for _, p in tokens] + [7] * 6)
    slots = np.array([16 * table[b, p // 16] + p % 16 for b, p in tokens] + [-1] * 6, np.int64)
    inputs = dict(T=32, B=4, W=3, starts=offsets(new), lengths=lengths, table=table, positions=np.full(32, 7))
    example(inputs, positions=positions, slots=slots)


def test_context_parallel_reorder(example, random):
    x, starts = random(48, 1024), offsets([16, 0, 8, 24])
    y = np.vstack([np.split(sequence, 8)[i] for sequence in np.split(x, starts[1:-1]) for i in (1, 6)])
    example(dict(T=48, B=4, rank=1, x=x, starts=starts), y=y)


def test_row_scatter(example, random):
    x, rows, y = random(4, 4096), random.slots(9, 4), random(9, 4096)
    example(dict(N=4, T=9, x=x, rows=rows, y=y), y=scattered(y, rows, x))


def test_batched_gather_scatter(example, random):
    x, choices = random(3, 7, 1024, dtype=np.float16), random.integers(7, 3, 4)
    example(dict(B=3, S=7, K=4, x=x, choices=choices), y=np.take_along_axis(x, choices[..., None], 1))


def test_sharded_embedding(example, random):
    whole, tokens = np.zeros((18, 4096), bf16), np.array([0, 5, 6, 11, 12, 8, 17])
    whole[6:12] = random(6, 4096)
    example(dict(T=7, V=6, first=6, table=whole[6:12], tokens=tokens), y=whole[tokens])


def test_multi_tensor_pad_copy(example, random):
    x0, x1 = random(19, 1024), random(32, 1024)
    example(dict(M=19, N=32, x0=x0, x1=x1), y0=np.vstack([x0, np.zeros((13, 1024), bf16)]), y1=x1)


def test_a_sum_whose_if_holds_nowhere_leaves_its_element_alone(check):
    """Any addition would quiet the signalling NaN."""
    views = {"x": {"dtype": "f32", "shape": [300, 8]}, "y": {"dtype": "f32", "shape": [8]}}
    request = {"axes": {"t": 300, "k": 8}, "views": views, "formula": "if x[t, k] > 0: y[k] += x[t, k]"}
    x, y = np.zeros((300, 8), np.float32), np.full(8, 0x7F800001, np.uint32)
    x[7, 2], x[290, 2], y[2] = 1, 2, 0
    check(request, dict(x=x, y=y), y=np.where(y, y, np.float32(3).view(np.uint32)))
