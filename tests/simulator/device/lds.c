// A block's local data share. Each byte remembers which waves have used it since the last barrier, so a race
// is a fault in whatever order the waves run.
#include "tests/simulator/device/machine.h"

#include <string.h>

enum { MOST_BYTES = 160 << 10, MOST_BANKS = 64, BANK_BYTES = 4 };

typedef struct {
    uint8_t bits, unset;
    uint16_t readers, writers, updaters; // a bit for each wave. Updates are atomic
} Byte;

static Byte lds[MOST_BYTES];
static int lds_size;

void lds_begin_block(int bytes) {
    if (bytes > (machine.is_cdna4 ? MOST_BYTES : 64 << 10))
        fault("a block asks for %d bytes of LDS", bytes);
    lds_size = bytes;
    for (int i = 0; i < bytes; i++)
        lds[i] = (Byte){.bits = GARBAGE, .unset = 0xff};
}

void lds_pass_barrier(void) {
    for (int i = 0; i < lds_size; i++)
        lds[i].readers = lds[i].writers = lds[i].updaters = 0;
}

static Byte *lds_at(uint32_t address, int bytes) {
    if ((int64_t)address + bytes > lds_size)
        fault("an access outside LDS: %d bytes at %u of %d", bytes, address, lds_size);
    return &lds[address];
}

static void forbid_others(const Byte *byte, unsigned waves, const char *verb) {
    waves &= ~(1U << machine.wave->number);
    if (waves)
        fault("a race in LDS: wave %d %s byte %td, and no barrier came between", __builtin_ctz(waves), verb,
              byte - lds);
}

void lds_read(uint32_t address, int bytes, bool is_atomic, Word *to) {
    Byte *byte = lds_at(address, bytes);
    for (int i = 0; i < bytes; i++, byte++) {
        forbid_others(byte, byte->writers | (is_atomic ? 0 : byte->updaters), "wrote");
        byte->readers |= (uint16_t)(!is_atomic << machine.wave->number);
        to[i / 4].bits |= (uint32_t)byte->bits << i % 4 * 8;
        to[i / 4].unset |= (uint32_t)byte->unset << i % 4 * 8;
    }
}

// Two waves may write one byte if they agree on it.
void lds_write(uint32_t address, int bytes, bool is_atomic, const Word *from) {
    Byte *byte = lds_at(address, bytes);
    for (int i = 0; i < bytes; i++, byte++) {
        uint8_t bits = (uint8_t)(from[i / 4].bits >> i % 4 * 8);
        forbid_others(byte, byte->readers, "read");
        if (!is_atomic && bits != byte->bits)
            forbid_others(byte, byte->writers | byte->updaters, "wrote");
        *(is_atomic ? &byte->updaters : &byte->writers) |= (uint16_t)(1 << machine.wave->number);
        byte->bits = bits;
        byte->unset = (uint8_t)(from[i / 4].unset >> i % 4 * 8);
    }
}

// Which lanes are served together. For reads these are the groups that AMD measured on an MI300X and an
// MI350X ("Empirical LDS Measurements", in nod-ai/amd-shark-ai). Writes are taken to go in the lanes' order.
static int lane_group(int lane, int bytes, int banks, bool stores) {
    static const int CDNA3_QUADS[] = {0, 1, 2, 3, 1, 0, 3, 2}, CDNA4_QUADS[] = {0, 1, 1, 0, 1, 0, 0, 1};
    if (bytes > 8 && !stores)
        return lane / 32 * 4 + (machine.is_cdna4 ? CDNA4_QUADS : CDNA3_QUADS)[lane % 32 / 4];
    return lane / (banks / (bytes > 8 ? 4 : bytes > 4 ? 2 : 1));
}

// A group takes as many cycles as the most distinct words that it wants of one bank.
void lds_count(const uint32_t addresses[LANES], uint64_t active, int bytes, bool stores) {
    int banks = machine.is_cdna4 ? 64 : 32;
    for (int group = 0; group < 8; group++) {
        uint32_t wanted[MOST_BANKS][LANES];
        int counts[MOST_BANKS] = {0}, worst = 0;
        EACH_LANE(lane, active) {
            uint32_t word = addresses[lane] / BANK_BYTES, last = (addresses[lane] + bytes - 1) / BANK_BYTES;
            for (; word <= last && lane_group(lane, bytes, banks, stores) == group; word++) {
                int bank = (int)(word % banks), place = 0;
                while (place < counts[bank] && wanted[bank][place] != word)
                    place++;
                wanted[bank][place] = word;
                counts[bank] += place == counts[bank];
                worst = counts[bank] > worst ? counts[bank] : worst;
            }
        }
        machine.counts.lds_cycles += worst;
        machine.counts.lds_ideal += worst > 0;
    }
}
