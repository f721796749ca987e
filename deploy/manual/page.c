/* kvseal(1), in man(7) markup. */
#include "cli/help.h"
#include "manual.h"

static const char opening[] =
    ".TH KVSEAL 1 \"\" \"kvseal " KVSEAL_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "kvseal \\- isolate, seal and erase the KV cache of LLM servers\n"
    ".SH SYNOPSIS\n"
    ".B kvseal\n.I command\n.RI [ options ]\n"
    ".SH DESCRIPTION\n"
    "kvseal stands in front of llama\\-server, vLLM, SGLang or TensorRT\\-LLM.\n"
    "It isolates their KV cache by authenticated identity, seals what leaves the engine,\n"
    "erases it by destroying keys, and keeps signed evidence of all three.\n"
    ".PP\n"
    "Run commands as the user who owns the state folder, or give\n.B \\-\\-url\n"
    "and an admin key.\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    "0 on success, 1 on a failed or negative result, 2 on wrong usage.\n"
    ".SH FILES\n"
    ".TP\n.I kvseal.yaml\nThe settings, unless\n.B \\-c\nnames others.\n"
    ".TP\n.I /etc/kvseal/kvseal.yaml\nThe settings of kvseal.service.\n"
    ".TP\n.I /var/lib/kvseal\nIts state.\n"
    ".SH SEE ALSO\n"
    "The whole manual is in\n.I share/doc/kvseal\nunder the prefix of the installation.\n";

/* A dot or an apostrophe that starts a line would make it a request. */
static void write_line(buf *out, slice text) {
    if (slice_starts(text, ".") || slice_starts(text, "'"))
        buf_text(out, "\\&");
    for (size_t i = 0; i < text.len; i++) {
        switch (text.ptr[i]) {
        case '\\':
            buf_text(out, "\\e");
            break;
        case '-':
            buf_text(out, "\\-");
            break;
        case '`':
            buf_text(out, "\\(ga");
            break;
        default:
            buf_u8(out, text.ptr[i]);
        }
    }
    buf_u8(out, '\n');
}

/* Indented lines are examples or tables, and keep their layout. */
static void write_details(buf *out, slice text) {
    buf_text(out, ".PP\n");
    while (text.len) {
        slice line = slice_split(&text, '\n');
        bool verbatim = slice_starts(line, " ");
        buf_text(out, verbatim ? ".nf\n" : line.len ? "" : ".PP");
        write_line(out, line);
        buf_text(out, verbatim ? ".fi\n" : "");
    }
}

static void write_options(buf *out, const command_option *options) {
    for (const command_option *o = options; o && o->name; o++) {
        SCOPED(buf) tag = {0};
        if (o->letter)
            buf_printf(&tag, "-%c, ", o->letter);
        buf_printf(&tag, "--%s%s%s", o->name, o->value ? " " : "", o->value ? o->value : "");
        buf_text(out, ".TP\n.B ");
        write_line(out, buf_slice(&tag));
        write_line(out, slice_text(o->help));
        out->failed |= tag.failed;
    }
}

static void write_command(buf *out, const command *c) {
    SCOPED(buf) usage = {0};
    help_write_usage(&usage, c);
    buf_text(&usage, c->local ? "" : " [REMOTE OPTIONS]");
    buf_printf(out, ".SS %s\n", c->name);
    write_line(out, buf_slice(&usage));
    buf_text(out, ".PP\n");
    write_line(out, slice_text(c->summary));
    if (c->details)
        write_details(out, slice_text(c->details));
    write_options(out, c->options);
    out->failed |= usage.failed;
}

void manual_write_page(buf *out, const command *const *commands) {
    buf_text(out, opening);
    buf_text(out, ".SH OPTIONS\nEvery command takes these.\n");
    write_options(out, command_common_options);
    buf_text(out, ".SH REMOTE OPTIONS\nThese reach a server elsewhere.\n");
    write_options(out, command_remote_options);
    buf_text(out, ".SH COMMANDS\n");
    for (const command *const *c = commands; *c; c++)
        write_command(out, *c);
    buf_text(out, closing);
}
