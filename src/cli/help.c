#include "cli/help.h"

enum { OPTION_WIDTH = 27, NAME_WIDTH = 16 };

void help_write_usage(buf *out, const command *c) {
    buf_printf(out, "kvseal %s", c->name);
    if (c->arguments)
        buf_printf(out, " %s", c->arguments);
    for (const command_option *o = c->options; o && o->name; o++) {
        buf_text(out, o->required ? " " : " [");
        if (o->letter)
            buf_printf(out, "-%c", o->letter);
        else
            buf_printf(out, "--%s", o->name);
        if (o->value)
            buf_printf(out, " %s", o->value);
        buf_text(out, o->required ? "" : "]");
    }
}

static void write_options(buf *out, const command_option *options) {
    for (const command_option *o = options; o && o->name; o++) {
        size_t start = out->len;
        if (o->letter)
            buf_printf(out, "  -%c, --%s", o->letter, o->name);
        else
            buf_printf(out, "      --%s", o->name);
        if (o->value)
            buf_printf(out, " %s", o->value);
        size_t width = out->len - start;
        buf_printf(out, "%*s  %s\n", width < OPTION_WIDTH ? (int)(OPTION_WIDTH - width) : 0, "",
                   o->help);
    }
}

void help_write_command(buf *out, const command *c) {
    buf_text(out, "Usage: ");
    help_write_usage(out, c);
    buf_printf(out, "\n\n%s.\n", c->summary);
    if (c->details)
        buf_printf(out, "\n%s%s", c->details,
                   c->details[strlen(c->details) - 1] == '\n' ? "" : "\n");
    buf_text(out, "\nOptions:\n");
    write_options(out, c->options);
    write_options(out, c->local ? NULL : command_remote_options);
    write_options(out, command_common_options);
}

void help_write_overview(buf *out, const command *const *commands, const char *group) {
    buf_text(out, "kvseal isolates, seals and erases the KV cache of LLM servers.\n\n"
                  "Usage: kvseal COMMAND [OPTIONS]\n\nCommands:\n");
    for (const command *const *c = commands; *c; c++)
        if (command_name_within(*c, group))
            buf_printf(out, "  %-*s  %s\n", NAME_WIDTH, (*c)->name, (*c)->summary);
    buf_text(out, "\nOptions:\n");
    write_options(out, command_common_options);
    buf_text(out,
             "\nSee `kvseal COMMAND --help` for more. Exit status: 0 on success, 1 on a failed "
             "or\nnegative result, 2 on wrong usage.\n");
}
