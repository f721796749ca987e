/* All three shells work alike: they find the place that the words so far have led to (the start, a
 * group such as "key", or a command), and offer what may follow there. Otherwise they offer files.
 */
#include "manual.h"

typedef struct {
    const char *opening, *closing;
    const char *before_place, *after_place, *end_of_place;
    const char *quote;       /* an apostrophe, inside apostrophes */
    const char *before_help; /* NULL if the shell shows none */
} shell;

static void write_choice(buf *out, const shell *sh, const char *dashes, slice word,
                         const char *help) {
    buf_printf(out, " \\\n            '%s%.*s", dashes, SLICE_ARG(word));
    if (sh->before_help && help) {
        buf_text(out, sh->before_help);
        for (const char *c = help; *c; c++)
            buf_add(out, *c == '\'' ? slice_text(sh->quote) : slice_make(c, 1));
    }
    buf_u8(out, '\'');
}

static void write_options(buf *out, const shell *sh, const command_option *options) {
    for (const command_option *o = options; o && o->name; o++)
        write_choice(out, sh, "--", slice_text(o->name), o->help);
}

static void open_place(buf *out, const shell *sh, slice words) {
    buf_printf(out, "%s'kvseal%s%.*s'%s", sh->before_place, words.len ? " " : "", SLICE_ARG(words),
               sh->after_place);
}

static slice first_word(const command *c) {
    slice name = slice_text(c->name);
    return slice_split(&name, ' ');
}

static bool is_grouped(const command *c) {
    return strchr(c->name, ' ') != NULL;
}

static bool leads_its_word(const command *const *commands, const command *c) {
    while (!slice_equal(first_word(*commands), first_word(c)))
        commands++;
    return *commands == c;
}

static void write_members(buf *out, const shell *sh, const command *const *commands, slice group) {
    for (const command *const *c = commands; *c; c++)
        if (is_grouped(*c) && slice_equal(first_word(*c), group))
            write_choice(out, sh, "", slice_text((*c)->name + group.len + 1), (*c)->summary);
}

/* A word can be a command and a group at once, so commands come first: the first match counts. */
static void write_script(buf *out, const shell *sh, const command *const *commands) {
    buf_text(out, sh->opening);
    open_place(out, sh, (slice){0});
    for (const command *const *c = commands; *c; c++)
        if (leads_its_word(commands, *c))
            write_choice(out, sh, "", first_word(*c), is_grouped(*c) ? NULL : (*c)->summary);
    write_options(out, sh, command_common_options);
    buf_text(out, sh->end_of_place);
    for (const command *const *c = commands; *c; c++) {
        open_place(out, sh, slice_text((*c)->name));
        write_members(out, sh, commands, slice_text((*c)->name));
        write_options(out, sh, (*c)->options);
        write_options(out, sh, (*c)->local ? NULL : command_remote_options);
        write_options(out, sh, command_common_options);
        buf_text(out, sh->end_of_place);
    }
    for (const command *const *c = commands; *c; c++) {
        if (!is_grouped(*c) || !leads_its_word(commands, *c))
            continue;
        open_place(out, sh, first_word(*c));
        write_members(out, sh, commands, first_word(*c));
        buf_text(out, sh->end_of_place);
    }
    buf_text(out, sh->closing);
}

#define BOURNE_TABLE "_kvseal_after() {\n    case $1 in\n"
#define BOURNE_END_OF_TABLE "    *) return 1 ;;\n    esac\n}\n\n"
#define BOURNE_CASES "    ", ")\n        printf '%s\\n'", "\n        ;;\n", "'\\''"

void manual_write_bash(buf *out, const command *const *commands) {
    static const shell bash = {
        "# Completion for kvseal in bash.\n\n" BOURNE_TABLE,
        BOURNE_END_OF_TABLE
        "_kvseal() {\n"
        "    local place=kvseal word\n"
        "    COMPREPLY=()\n"
        "    [[ $3 == -c || $3 == --config ]] && return\n"
        "    for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
        "        _kvseal_after \"$place $word\" >/dev/null && place+=\" $word\"\n"
        "    done\n"
        "    while read -r word; do\n"
        "        [[ $word == \"$2\"* && ($2 || $word != -*) ]] && COMPREPLY+=(\"$word\")\n"
        "    done <<<\"$(_kvseal_after \"$place\")\"\n"
        "    return 0\n"
        "}\n\n"
        "complete -o default -F _kvseal kvseal\n",
        BOURNE_CASES};
    write_script(out, &bash, commands);
}

void manual_write_zsh(buf *out, const command *const *commands) {
    static const shell zsh = {"#compdef kvseal\n\n" BOURNE_TABLE,
                              BOURNE_END_OF_TABLE
                              "local place=kvseal word\n"
                              "local -a choices\n"
                              "for word in \"${(@)words[2,CURRENT-1]}\"; do\n"
                              "    _kvseal_after \"$place $word\" >/dev/null && place+=\" $word\"\n"
                              "done\n"
                              "choices=(${(f)\"$(_kvseal_after \"$place\")\"})\n"
                              "[[ $PREFIX == -* ]] || choices=(${choices:#-*})\n"
                              "[[ $words[CURRENT-1] == (-c|--config) ]] && choices=()\n"
                              "_describe kvseal choices || _files\n",
                              BOURNE_CASES, ":"};
    write_script(out, &zsh, commands);
}

void manual_write_fish(buf *out, const command *const *commands) {
    static const shell fish = {
        "# Completion for kvseal in fish.\n\n"
        "function __kvseal_after\n    switch $argv[1]\n",
        "    case '*'\n        return 1\n    end\nend\n\n"
        "function __kvseal_choices\n"
        "    set -l place kvseal\n"
        "    set -l words (commandline -opc)\n"
        "    contains -- $words[-1] -c --config; and return 1\n"
        "    for word in $words[2..-1]\n"
        "        __kvseal_after \"$place $word\" >/dev/null; and set place \"$place $word\"\n"
        "    end\n"
        "    if string match -q -- '-*' (commandline -ct)\n"
        "        __kvseal_after $place\n"
        "    else\n"
        "        __kvseal_after $place | string match -v -- '-*'\n"
        "    end\n"
        "end\n\n"
        "complete -c kvseal -f -n '__kvseal_choices >/dev/null' -a '(__kvseal_choices)'\n",
        "    case ",
        "\n        printf '%s\\n'",
        "\n",
        "\\'",
        "\t"};
    write_script(out, &fish, commands);
}
