// The `weft` command: finds the subcommand and hands it its arguments.
#include "client/cli/arguments.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name, *operands;
    int least, most; // operands
    int (*run)(const Arguments *arguments);
    const char *options, *help;
} Command;

#define PLANNING " --target --device --plan --plan-for "
#define MEASURING " --target --device --var --misalign --tier --graph --plans --json "

static const Command COMMANDS[] = {
    {"compile", "REQUEST.json", 1, 1, command_compile, PLANNING "-o --cache-only --json ",
     "get a request's code object"},
    {"source", "REQUEST.json", 1, 1, command_source, PLANNING "--index-function ", "print the emitted HIP"},
    {"explain", "REQUEST.json", 1, 1, command_explain, PLANNING,
     "show the shapes, the index expressions and the schedule"},
    {"run", "REQUEST.json", 1, 1, command_run, PLANNING "--var --in --out --misalign --cache-only ",
     "run a request on files"},
    {"warm", "FILE.jsonl...", 1, INT_MAX, command_warm, " --target --target --device --plan-for ",
     "compile requests into the cache"},
    {"bench", "FILE.jsonl...", 1, INT_MAX, command_bench, MEASURING "--plan --plan-for --untuned ",
     "time requests against a plain copy, and check them"},
    {"tune", "FILE.jsonl...", 1, INT_MAX, command_tune, MEASURING,
     "find and record the fastest plans for this GPU"},
    {"stats", "", 0, 0, command_stats, " --json --prometheus ", "print the daemon's counters"},
    {"cache ls", "", 0, 0, command_cache_ls, " --requests --json ", "list the cache"},
    {"cache verify", "", 0, 0, command_cache_verify, "", "check every entry, and remove the damaged ones"},
    {"cache prune", "", 0, 0, command_cache_prune, " --older-than --max-size --tuned-plans ",
     "remove entries: by default, those of other releases"},
    {"cache export", "FILE", 1, 1, command_cache_export, " --target --target --only ",
     "write entries to a bundle"},
    {"cache import", "FILE", 1, 1, command_cache_import, "", "take in a bundle, all of it or none"},
    {"doctor", "", 0, 0, command_doctor, " --target --device --self-test ",
     "check the daemon, the compilers and the GPUs"},
    {"stop", "", 0, 0, command_stop, "", "stop the daemon"},
};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static void print_commands(FILE *stream) {
    fputs("usage: weft COMMAND [OPTION]...\n\n", stream);
    for (const Command *command = COMMANDS; command < COMMANDS + COMMAND_COUNT; command++)
        fprintf(stream, "  %s %-*s %s\n", command->name, 21 - (int)strlen(command->name), command->operands,
                command->help);
    fputs("\n`weft COMMAND --help` lists a command's options, and `weft --version` prints the release.\n",
          stream);
}

// How many of `words` spell the command's name; 0 if they do not.
static int match(const Command *command, char **words, int count) {
    size_t size = strcspn(command->name, " ");
    if (strlen(words[0]) != size || strncmp(command->name, words[0], size) != 0)
        return 0;
    return !command->name[size] ? 1 : count > 1 && strcmp(command->name + size + 1, words[1]) == 0 ? 2 : 0;
}

static int run_command(const Command *command, char **words, int count) {
    Arguments arguments;
    Error error;
    int status = EXIT_SUCCESS;
    if (!arguments_parse(words, count, command->options, &arguments, &error)) {
        status = report_error(NULL, &error);
    } else if (arguments.help) {
        printf("weft %s: %s\nusage: weft %s [OPTION]... %s\n\n", command->name, command->help, command->name,
               command->operands);
        arguments_print_help(command->options);
    } else if (arguments.operands.count < command->least || arguments.operands.count > command->most) {
        fprintf(stderr, "usage: weft %s [OPTION]... %s\n", command->name, command->operands);
        status = EXIT_USAGE;
    } else {
        status = command->run(&arguments);
    }
    arguments_free(&arguments);
    return status;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static int dispatch(char **words, int count) {
    for (const Command *command = COMMANDS; count > 0 && command < COMMANDS + COMMAND_COUNT; command++) {
        int used = match(command, words, count);
        if (used)
            return run_command(command, words + used, count - used);
    }
    if (count > 0 && strcmp(words[0], "--version") == 0) {
        printf("weft %s\n", weft_version());
        return EXIT_SUCCESS;
    }
    if (count > 0 && (asks_for_help(words[0]) || asks_for_help(words[count - 1]))) {
        print_commands(stdout);
        return EXIT_SUCCESS;
    }
    if (count > 0) {
        Error error;
        fail(&error, ERROR_INVALID_ARGUMENT, NULL, "`%s%s%s` is not a command", words[0],
             count > 1 ? " " : "", count > 1 ? words[1] : "");
        report_error(NULL, &error);
    }
    print_commands(stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); // so that the lines of commands that run side by side stay whole
    int status = dispatch(argv + 1, argc - 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fputs("weft: cannot write to standard output\n", stderr);
        return EXIT_FAILURE;
    }
    return status;
}
