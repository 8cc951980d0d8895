#include "jit/compiler/identity.h"

#include "jit/compiler/backend.h"

#include <link.h>
#include <string.h>

enum { HASH_BYTES = 32 };

typedef struct dl_phdr_info Library;
typedef ElfW(Phdr) Segment;

bool identity_begin(Identity *identity, Error *error) {
    return (sodium_init() >= 0 && crypto_generichash_init(identity, NULL, 0, HASH_BYTES) == 0) ||
           fail(error, ERROR_INTERNAL, NULL, "libsodium cannot start");
}

void identity_add(Identity *identity, const char *tag, const void *bytes, size_t size) {
    uint64_t length = size;
    crypto_generichash_update(identity, (const unsigned char *)tag, strlen(tag) + 1);
    crypto_generichash_update(identity, (const unsigned char *)&length, sizeof length);
    crypto_generichash_update(identity, bytes, size);
}

void identity_add_options(Identity *identity, const char *const *options) {
    for (; *options; options++)
        identity_add(identity, "option", *options, strlen(*options));
}

void identity_add_environment(Identity *identity, const char *const *names) {
    for (; *names; names++) {
        const char *value = compiler_setting(*names);
        if (value)
            identity_add(identity, *names, value, strlen(value));
    }
}

static bool is_named(const Library *library, const char *prefix) {
    const char *slash = strrchr(library->dlpi_name, '/');
    return strncmp(slash ? slash + 1 : library->dlpi_name, prefix, strlen(prefix)) == 0;
}

static const char *segment_bytes(const Library *library, const Segment *segment) {
    return (const char *)(library->dlpi_addr + segment->p_vaddr);
}

static bool add_build_id(Identity *identity, const Library *library, const Segment *notes) {
    size_t mask = notes->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= notes->p_filesz;) {
        const ElfW(Nhdr) *note = (const void *)(segment_bytes(library, notes) + at);
        size_t content = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        at = (content + note->n_descsz + mask) & ~mask;
        if (note->n_type == NT_GNU_BUILD_ID && at <= notes->p_filesz) {
            identity_add(identity, "build id", segment_bytes(library, notes) + content, note->n_descsz);
            return true;
        }
    }
    return false;
}

// The linker's build id is a hash of the library that costs nothing to read. Without one, hash its code and
// constants, which may be 100 MB.
static void add_library(Identity *identity, const Library *library) {
    const Segment *end = library->dlpi_phdr + library->dlpi_phnum;
    for (const Segment *segment = library->dlpi_phdr; segment < end; segment++)
        if (segment->p_type == PT_NOTE && add_build_id(identity, library, segment))
            return;
    for (const Segment *segment = library->dlpi_phdr; segment < end; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            identity_add(identity, "segment", segment_bytes(library, segment), segment->p_filesz);
}

typedef struct {
    const char *prefix, *path;
    Identity *identity; // NULL to only find it
} LibrarySearch;

static int visit(Library *library, size_t size, void *context) {
    (void)size;
    LibrarySearch *search = context;
    if (!is_named(library, search->prefix))
        return 0;
    search->path = library->dlpi_name;
    if (search->identity)
        add_library(search->identity, library);
    return !search->identity;
}

void identity_add_libraries(Identity *identity, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        dl_iterate_phdr(visit, &(LibrarySearch){.prefix = *prefixes, .identity = identity});
}

const char *identity_find_library(const char *prefix) {
    LibrarySearch search = {.prefix = prefix};
    dl_iterate_phdr(visit, &search);
    return search.path;
}

typedef struct {
    const char *prefix, *start, *found;
} TextSearch;

static int search_constants(Library *library, size_t size, void *context) {
    (void)size;
    TextSearch *search = context;
    const Segment *end = library->dlpi_phdr + library->dlpi_phnum;
    if (!is_named(library, search->prefix))
        return 0;
    for (const Segment *segment = library->dlpi_phdr; segment < end && !search->found; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R)
            search->found = memmem(segment_bytes(library, segment), segment->p_filesz, search->start,
                                   strlen(search->start));
    return 1;
}

const char *identity_find_text(const char *prefix, const char *start) {
    TextSearch search = {prefix, start, NULL};
    dl_iterate_phdr(search_constants, &search);
    return search.found;
}

void identity_end(Identity *identity, CompilerInfo *info) {
    unsigned char hash[HASH_BYTES];
    crypto_generichash_final(identity, hash, sizeof hash);
    sodium_bin2hex(info->identity, sizeof info->identity, hash, sizeof hash);
}
