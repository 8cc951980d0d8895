#include <weft.h>

bool use_tiers(const char *json);

bool use_tiers(const char *json) {
    weft_options options = WEFT_OPTIONS_INIT;
    options.target = "host";
    options.flags = WEFT_TIERS;
    options.daemon = BUILD_DIR "/bin/weftd";
    weft_kernel *kernel;
    weft_status status = weft_compile(json, &options, &kernel, NULL);
    weft_kernel_free(kernel);
    return status == WEFT_OK;
}
