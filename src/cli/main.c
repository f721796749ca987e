/* The program's entry point. */
#include <signal.h>

#include "cli/commands.h"

int main(int argc, char **argv) {
    /* A closed pipe or a file size limit must fail the write, not end the process in mid-step. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    size_t count = argc > 0 ? (size_t)argc - 1 : 0;
    return command_main(commands_all, count, (const char *const *)argv + 1);
}
