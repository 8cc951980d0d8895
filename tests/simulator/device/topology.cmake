# write_topology(FOLDER VERSION DEVICE_ID LDS_KIB) writes what the driver shows in /sys: node 0 is the CPU, and
# node 1 a small GPU with a large BAR.
function(write_topology folder version device_id lds_kib)
  macro(properties path)
    string(REPLACE ";" "\n" lines "${ARGN}")
    string(REPLACE "=" " " lines "${lines}")
    file(WRITE ${folder}/${path} "${lines}\n")
  endmacro()
  set(first_simd 2147487744)

  properties(generation_id 1)
  properties(system_properties platform_oem=0 platform_id=0 platform_rev=0)
  properties(nodes/0/gpu_id 0)
  properties(nodes/0/properties cpu_cores_count=2 simd_count=0 mem_banks_count=1 io_links_count=1
    max_engine_clk_ccompute=2000)
  properties(nodes/0/mem_banks/0/properties heap_type=0 size_in_bytes=17179869184 width=64 mem_clk_max=3200)

  properties(nodes/1/gpu_id 4242)
  properties(nodes/1/properties gfx_target_version=${version} vendor_id=4098 device_id=${device_id}
    simd_count=16 simd_per_cu=4 cu_per_simd_array=4 simd_arrays_per_engine=1 array_count=1 num_xcc=1
    simd_id_base=${first_simd} wave_front_size=64 max_waves_per_simd=8 max_slots_scratch_cu=32
    lds_size_in_kb=${lds_kib} mem_banks_count=1 caches_count=2 io_links_count=1
    location_id=256 drm_render_minor=128 unique_id=1 max_engine_clk_fcompute=2100
    num_cp_queues=24 num_gws=64 num_sdma_engines=2 num_sdma_queues_per_engine=8 fw_version=2200 sdma_fw_version=20
    capability=67117056) # AQL doorbells, and ECC in SRAM
  properties(nodes/1/mem_banks/0/properties heap_type=1 size_in_bytes=68719476736 width=8192 mem_clk_max=1300)
  set(cache processor_id_low=${first_simd} cache_line_size=128 type=9 sibling_map=1)
  properties(nodes/1/caches/0/properties level=1 size=32 ${cache})
  properties(nodes/1/caches/1/properties level=2 size=4096 ${cache})

  set(link type=2 weight=20 min_bandwidth=312 max_bandwidth=64000 flags=1)
  properties(nodes/0/io_links/0/properties node_from=0 node_to=1 ${link})
  properties(nodes/1/io_links/0/properties node_from=1 node_to=0 ${link})
endfunction()
