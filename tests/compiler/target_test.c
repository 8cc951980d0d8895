// Target ids, and the chip that each stands for.
#include "jit/schedule/banks.h"
#include "tests/compiler/toolchain.h"

#include <criterion/criterion.h>
#include <string.h>

Test(target, ids_are_canonical) {
    static const struct {
        const char *text, *id, *processor;
        Vendor vendor;
    } CASES[] = {
        {"host", "host", "host", VENDOR_HOST},
        {"sm_90", "sm_90", "sm_90", VENDOR_NVIDIA},
        {"sm_100a", "sm_100a", "sm_100a", VENDOR_NVIDIA},
        {"gfx90a", "gfx90a", "gfx90a", VENDOR_AMD},
        {"gfx9999", "gfx9999", "gfx9999", VENDOR_AMD},
        {"gfx1250-strict:xnack-", "gfx1250-strict:xnack-", "gfx1250-strict", VENDOR_AMD},
        {"gfx90a:xnack+", "gfx90a:xnack+", "gfx90a", VENDOR_AMD},
        {"gfx942:sramecc+:xnack-", "gfx942:sramecc+:xnack-", "gfx942", VENDOR_AMD},
        {"gfx942:xnack-:sramecc+", "gfx942:sramecc+:xnack-", "gfx942", VENDOR_AMD},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Target target = toolchain_target(CASES[i].text);
        cr_expect_str_eq(target.id, CASES[i].id);
        cr_expect_str_eq(target.processor, CASES[i].processor);
        cr_expect_eq(target.vendor, CASES[i].vendor);
    }
}

Test(target, malformed_ids_are_refused_without_repeating_odd_bytes) {
    static const char *const CASES[] = {
        "",
        "gfx",
        "sm_",
        "sm90",
        "cuda",
        "hosts",
        "host:xnack+",
        "GFX90A",
        "sm_90:xnack+",
        "gfx90a:",
        "gfx90a::",
        "gfx90a:xnack",
        "gfx90a:xnackx",
        "gfx90a:+",
        "gfx90a:xnack+:",
        "gfx90a:tgsplit+",
        "gfx90a:xnack+:xnack-",
        "gfx11-generic",
        "gfx1250-strict-",
        "gfx90a -O0",
        "gfx90a\n",
        "gfx9\033[2J",
        "gfx90000000000000000000000000000000000000",
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        Target target;
        Error error;
        cr_assert_not(target_parse(CASES[i], &target, &error), "%s", CASES[i]);
        cr_expect_eq(error.code, ERROR_UNKNOWN_TARGET);
        cr_expect_null(strpbrk(error.message, "\n\033"));
    }
}

static const Chip *chip(const char *id) {
    Target target = toolchain_target(id);
    return chip_for(&target);
}

Test(chip, families_are_told_apart) {
    cr_expect_str_eq(chip("gfx906")->family, "Vega");
    cr_expect_str_eq(chip("gfx90a:xnack-")->family, "CDNA 2");
    cr_expect_str_eq(chip("gfx942")->family, "CDNA 3");
    cr_expect_str_eq(chip("gfx1100")->family, "RDNA 3");
    cr_expect_str_eq(chip("sm_90a")->family, "Hopper");
    cr_expect_eq(chip("gfx942")->wave, 64);
    cr_expect_eq(chip("gfx1201")->wave, 32);
    cr_expect(chip("gfx950")->shared_per_unit == 160 << 10 && chip("gfx950")->banks == 64);
    cr_expect(chip("gfx1250-strict")->shared_per_unit == 320 << 10 && chip("gfx1250")->banks == 64);
}

// Every lane reads one vector, but for two that want different ones from the next banks.
static bool are_read_together(const char *id, int a, int b) {
    int64_t offsets[MOST_LANES] = {0};
    int apart = bank_cycles(chip(id), offsets, 16, 1, true);
    offsets[a] = 1, offsets[b] = 65;
    return bank_cycles(chip(id), offsets, 16, 1, true) > apart;
}

Test(chip, wide_reads_are_served_in_the_groups_that_amd_measured) {
    cr_expect(are_read_together("gfx942", 3, 20) && are_read_together("gfx942", 44, 59));
    cr_expect(are_read_together("gfx1100", 8, 31) && !are_read_together("gfx1100", 3, 4));
    cr_expect(are_read_together("gfx950", 0, 12) && are_read_together("gfx950", 15, 27));
    cr_expect(!are_read_together("gfx950", 0, 8) && !are_read_together("gfx942", 0, 12));
    cr_expect(are_read_together("gfx1201", 0, 7) && are_read_together("sm_90", 0, 7));
}

Test(chip, unlisted_parts_get_figures_that_every_part_has) {
    static const char *const AMD[] = {"gfx803", "gfx960", "gfx1300", "gfx2000"};
    for (size_t i = 0; i < sizeof AMD / sizeof *AMD; i++) {
        cr_expect_leq(4 * chip(AMD[i])->shared_per_block, 64 << 10);
        cr_expect_leq(chip(AMD[i])->max_threads, UINT32_MAX);
    }
    cr_expect_leq(chip("sm_200")->shared_per_block, 48 << 10);
}
