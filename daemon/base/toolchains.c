#include "daemon/base/toolchains.h"

#include "daemon/base/options.h"

#include <link.h>
#include <string.h>
#include <unistd.h>

enum { MOST_KEPT = 64 };

#define LIBRARY_PATH "LD_LIBRARY_PATH"

void toolchains_init(Toolchains *toolchains, bool is_operators) {
    *toolchains = (Toolchains){.is_operators = is_operators};
    TAILQ_INIT(&toolchains->sent);
}

static bool applies(const Setting *setting, Vendor vendor) {
    return setting && setting->vendors & 1U << vendor;
}

// Neither gives an empty value.
static const char *own_value(const Setting *setting) {
    const char *value = getenv(setting->name);
    return value && *value ? value : NULL;
}

static const char *sent_value(const Bytes *description, const Setting *setting) {
    for (size_t at = 0; at < description->size; at += strlen(description->data + at) + 1)
        if (toolchain_setting(description->data + at) == setting &&
            description->data[at + strlen(setting->name) + 1])
            return description->data + at + strlen(setting->name) + 1;
    return NULL;
}

static bool chooses_another_compiler(const Toolchain *toolchain) {
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++) {
        const char *sent = sent_value(&toolchain->description, setting), *own = own_value(setting);
        if (applies(setting, toolchain->vendor) && setting->kind <= SETTING_PLACE && sent &&
            (!own || strcmp(sent, own) != 0))
            return true;
    }
    return false;
}

static int is_in_folder(struct dl_phdr_info *library, size_t size, void *folder) {
    (void)size;
    size_t length = strlen(folder);
    const char *path = library->dlpi_name;
    return strncmp(path, folder, length) == 0 && path[length] == '/' && !strchr(path + length + 1, '/');
}

// A worker is this same program, so it needs the folders of the library path that supplied this one.
static void append_needed_folders(Bytes *value) {
    const char *own = getenv(LIBRARY_PATH);
    char *list = must(strdup(own ? own : "")), *rest;
    for (char *folder = strtok_r(list, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest)) {
        for (size_t end = strlen(folder); end && folder[end - 1] == '/';)
            folder[--end] = '\0';
        if (dl_iterate_phdr(is_in_folder, folder)) {
            bytes_append_text(value, value->size ? ":" : "");
            bytes_append_text(value, folder);
        }
    }
    free(list);
}

// "NAME=value", or NULL if the setting has none.
static char *entry_for(const Setting *setting, const char *sent, const char *own) {
    Bytes value = {0};
    bytes_append_text(&value, sent ? sent : "");
    if (own && (!sent || (setting->kind == SETTING_SEARCH && strcmp(sent, own) != 0))) {
        bytes_append_text(&value, sent ? ":" : "");
        bytes_append_text(&value, own);
    } else if (!own && strcmp(setting->name, LIBRARY_PATH) == 0) {
        append_needed_folders(&value);
    }
    char *entry = NULL;
    if (value.size)
        must(asprintf(&entry, "%s=%s", setting->name, value.data) < 0 ? NULL : entry);
    bytes_free(&value);
    return entry;
}

// The daemon's environment without its secrets, and with the toolchain's settings in place of its own. With
// `fills_in`, its own stand for those that were not sent.
static void make_environment(Toolchain *toolchain, bool fills_in) {
    size_t most = 1, count = 0;
    for (char **entry = environ; *entry; entry++)
        most++;
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++)
        most++;
    char **entries = toolchain->environment = must(calloc(most, sizeof *entries));
    for (char **entry = environ; *entry; entry++)
        if (!options_is_secret(*entry) && !applies(toolchain_setting(*entry), toolchain->vendor))
            entries[count++] = must(strdup(*entry));
    for (const Setting *setting = TOOLCHAIN_SETTINGS; setting->name; setting++) {
        if (!applies(setting, toolchain->vendor))
            continue;
        const char *sent = sent_value(&toolchain->description, setting),
                   *own = fills_in ? own_value(setting) : NULL;
        toolchain->inherits |= own && !sent && setting->kind <= SETTING_PLACE;
        if ((entries[count] = entry_for(setting, sent, own)))
            count++;
    }
}

static Toolchain *new_toolchain(Vendor vendor, const char *description, size_t size) {
    Toolchain *toolchain = NEW(Toolchain);
    toolchain->vendor = vendor;
    bytes_append(&toolchain->description, description, size);
    return toolchain;
}

static void forget_unused(Toolchains *toolchains) {
    Toolchain *toolchain = TAILQ_LAST(&toolchains->sent, ToolchainList);
    for (Toolchain *newer; toolchain && toolchains->count > MOST_KEPT; toolchain = newer) {
        newer = TAILQ_PREV(toolchain, ToolchainList, link);
        if (toolchain->users)
            continue;
        TAILQ_REMOVE(&toolchains->sent, toolchain, link);
        toolchains->count--;
        for (char **entry = toolchain->environment; *entry; entry++)
            free(*entry);
        free(toolchain->environment);
        bytes_free(&toolchain->description);
        free(toolchain);
    }
}

Toolchain *toolchains_own(Toolchains *toolchains, Vendor vendor) {
    if (!toolchains->own[vendor])
        make_environment(toolchains->own[vendor] = new_toolchain(vendor, "", 0), true);
    return toolchain_share(toolchains->own[vendor]);
}

Toolchain *toolchains_find(Toolchains *toolchains, Vendor vendor, const char *description, size_t size) {
    Toolchain *found = TAILQ_FIRST(&toolchains->sent);
    while (found && (found->vendor != vendor || found->description.size != size ||
                     memcmp(found->description.data, description, size) != 0))
        found = TAILQ_NEXT(found, link);
    if (found) {
        TAILQ_REMOVE(&toolchains->sent, found, link);
    } else {
        forget_unused(toolchains);
        found = new_toolchain(vendor, description, size);
        make_environment(found, toolchains->is_operators && !chooses_another_compiler(found));
        toolchains->count++;
    }
    TAILQ_INSERT_HEAD(&toolchains->sent, found, link);
    return toolchain_share(found);
}

Toolchain *toolchain_share(Toolchain *toolchain) {
    toolchain->users++;
    return toolchain;
}

void toolchain_release(Toolchain *toolchain) {
    if (toolchain)
        toolchain->users--;
}

Toolchain *toolchains_instead_of(Toolchains *toolchains, const Toolchain *toolchain, pid_t client) {
    if (toolchains->is_operators || toolchain != toolchains->own[toolchain->vendor] || toolchain->present ||
        !toolchain->inherits)
        return NULL;
    char path[64], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", client);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    Bytes description = {0};
    bytes_append_text(&description, "");
    for (size_t room = 0; getdelim(&entry, &room, '\0', file) > 0;)
        if (applies(toolchain_setting(entry), toolchain->vendor))
            bytes_append(&description, entry, strlen(entry) + 1);
    fclose(file);
    free(entry);
    Toolchain *found = toolchains_find(toolchains, toolchain->vendor, description.data, description.size);
    bytes_free(&description);
    return found;
}
