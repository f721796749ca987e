/* Usage: write_manual FOLDER. It runs during the build, and is not installed. */
#include <stdio.h>

#include "base/file.h"
#include "cli/commands.h"
#include "manual.h"

static const struct {
    const char *name;
    void (*write)(buf *, const command *const *);
} files[] = {
    {"kvseal.1", manual_write_page},
    {"kvseal.bash", manual_write_bash},
    {"_kvseal", manual_write_zsh},
    {"kvseal.fish", manual_write_fish},
};

static kvs_status write_all(const char *folder) {
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        SCOPED(buf) text = {0};
        files[i].write(&text, commands_all);
        TRY(buf_status(&text));
        char path[PATH_MAX];
        TRY(file_join(path, folder, files[i].name));
        TRY(file_replace(path, buf_slice(&text)));
    }
    return KVS_OK;
}

int main(int argc, char **argv) {
    if (argc != 2)
        return EXIT_USAGE;
    if (write_all(argv[1]) == KVS_OK)
        return EXIT_OK;
    fprintf(stderr, "%s\n", status_message());
    return EXIT_FAILED;
}
