/* The program's entry point. */
#include <malloc.h>
#include <signal.h>

#include "cli/commands.h"

int main(int argc, char **argv) {
    /* A closed pipe or a file size limit must fail the write, not end the process in mid-step. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Left to itself, glibc hands each large body or block back to the kernel, and then pays a page
     * fault for every 4 KiB of the next. */
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
    size_t count = argc > 0 ? (size_t)argc - 1 : 0;
    return command_main(commands_all, count, (const char *const *)argv + 1);
}
