/* `kvseal check`: its options, which of its forms they ask for, and where the results go. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "check/course.h"
#include "check/experiment.h"
#include "check/render.h"
#include "cli/cmd_check_print.h"
#include "cli/cmd_check_setup.h"
#include "cli/cmd_drill.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "json/tree.h"

enum { MAX_SAMPLES = 2000, MIN_WORDS = 16, MAX_WORDS = 200000, MAX_FLOOD = 1000000000 };

static const command_option options[] = {
    {"model", "NAME", "the model to ask for"},
    {"key", "KEY", "one tenant's key, or env:NAME or file:PATH"},
    {"other-key", "KEY", "another tenant's key, in the same forms"},
    {"routes", "LIST", "of chat, completions, responses, messages, embeddings (default: all)"},
    {"samples", "N", "per group, at first (default: 12); with --drill, trials (default: 8)"},
    {"words", "N", "in each prompt (default: the fewest of 48, 256 and 1280 that hit)"},
    {"flood", "TOKENS", "test again after sending this much, to reach offload tiers"},
    {"rate", "N", "requests a second (default: 10)"},
    {"max-requests", "N", "never send more (default: 5000)"},
    {"max-tokens", "N", "never spend more (default: 2000000)"},
    {"ca", "FILE", "who signed the endpoint's certificate"},
    {"html", "FILE", "write a report with plots"},
    {"junit", "FILE", "write the verdicts for CI"},
    {"timings", "FILE", "send nothing; analyse recorded times (columns: group, seconds)"},
    {"drill", NULL, "show a leak by recovering random secrets that it plants itself"},
    {0},
};

DEFINE_OWNED(FILE, fclose)

static bool same_file(const char *a, const char *b) {
    struct stat x, y;
    return a && b && stat(a, &x) == 0 && stat(b, &y) == 0 && S_ISREG(x.st_mode) &&
           x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* Before anything is spent, and emptied, so that an earlier result cannot pass for this one. */
static kvs_status open_report(invocation *in, const char *option, const char *rival, FILE **out) {
    const char *path = command_value(in, option);
    if (same_file(path, command_value(in, rival)))
        return FAIL_USAGE(in, "--%s and --%s name the same file", option, rival);
    *out = path ? fopen(path, "we") : NULL;
    return path && !*out ? FAIL_ERRNO("--%s: cannot write %s", option, path) : KVS_OK;
}

static kvs_status write_report(FILE *file, const char *option, const buf *text) {
    TRY(buf_status(text));
    if (file && (fwrite(text->ptr, 1, text->len, file) != text->len || fflush(file) != 0))
        return FAIL_ERRNO("--%s: cannot write the file", option);
    return KVS_OK;
}

/* Through a tree, which is printed as ASCII. */
static kvs_status print_json(const buf *text) {
    json_auto_t *tree = NULL;
    TRY(buf_status(text));
    TRY(jtree_parse(buf_slice(text), &tree));
    output_json(tree);
    return KVS_OK;
}

static kvs_status run_timings(invocation *in, const char *path) {
    if (in->argument_count)
        return FAIL_USAGE(in, "--timings sends nothing, so it takes no URL");
    for (const command_option *o = options; o->name; o++)
        if (command_value(in, o->name) && strcmp(o->name, "timings") != 0 &&
            strcmp(o->name, "html") != 0)
            return FAIL_USAGE(in, "--%s does not apply to --timings", o->name);
    SCOPED(buf) bytes = {0};
    SCOPED(timings) t = {0};
    TRY(file_read(path, TIMINGS_MAX_BYTES, &bytes));
    TRY(timings_read(path, buf_slice(&bytes), &t));
    TRY(timings_judge(&t));
    OWNED(FILE) html = NULL;
    TRY(open_report(in, "html", "timings", &html));
    SCOPED(buf) text = {0};
    render_timings_html(&text, path, &t);
    TRY(write_report(html, "html", &text));
    if (!in->json) {
        check_print_timings(&t);
        return KVS_OK;
    }
    buf_clear(&text);
    render_timings_json(&text, &t);
    return print_json(&text);
}

static kvs_status read_plan(invocation *in, const check_setup *setup, course_plan *plan) {
    uint64_t samples = COURSE_DEFAULT_SAMPLES, words = 0;
    TRY(check_setup_count(in, "samples", 1, MAX_SAMPLES, &samples));
    TRY(check_setup_count(in, "words", MIN_WORDS, MAX_WORDS, &words));
    TRY(check_setup_count(in, "flood", 1, MAX_FLOOD, &plan->flood_tokens));
    if (plan->flood_tokens >= setup->client.budget.tokens)
        return FAIL_USAGE(in, "--flood is past the budget; raise --max-tokens");
    plan->samples = samples;
    plan->words = words;
    plan->routes_named = command_value(in, "routes") != NULL;
    memcpy(plan->routes, setup->routes, sizeof plan->routes);
    return KVS_OK;
}

static void state_cost(check_setup *setup, const course_plan *plan) {
    check_setup_begin(setup, course_cost(plan, plan->words ? plan->words : EXPERIMENT_LEAST_WORDS));
    if (plan->words)
        output_note("Noisy times need up to four times as much.");
    else
        output_note("If only long prompts show a hit, about %" PRIu64
                    " tokens. Noisy times need up to four times as much.",
                    course_cost(plan, EXPERIMENT_MOST_WORDS).tokens);
}

static kvs_status publish(const invocation *in, const check_findings *f, FILE *html, FILE *junit) {
    SCOPED(buf) text = {0};
    if (in->json) {
        render_json(&text, f);
        TRY(print_json(&text));
    } else {
        check_print_findings(f);
    }
    buf_clear(&text);
    render_junit(&text, f);
    TRY(write_report(junit, "junit", &text));
    buf_clear(&text);
    render_html(&text, f);
    return write_report(html, "html", &text);
}

static kvs_status run(invocation *in) {
    if (command_value(in, "drill"))
        return cmd_drill_run(in);
    if (command_value(in, "timings"))
        return run_timings(in, command_value(in, "timings"));
    SCOPED(check_setup) setup = {0};
    course_plan plan = {0};
    OWNED(FILE) html = NULL;
    OWNED(FILE) junit = NULL;
    TRY(check_setup_read(&setup, in));
    TRY(read_plan(in, &setup, &plan));
    TRY(open_report(in, "html", "junit", &html));
    TRY(open_report(in, "junit", "html", &junit));

    state_cost(&setup, &plan);
    SCOPED(check_findings) found = {buf_cstr(&setup.url), setup.model, clock_wall_ms()};
    course_run(&setup.client, &plan, &found);
    check_setup_end(&setup);
    TRY(publish(in, &found, html, junit));
    if (findings_pass(found.verdict))
        return KVS_OK;
    return FAIL(KVS_DENIED, "the verdict is %s", findings_verdict_name(found.verdict));
}

const command cmd_check = {
    .name = "check",
    .arguments = "[URL]",
    .max_arguments = 1,
    .summary = "Test whether a deployment of your own leaks prompts between tenants",
    .details =
        "It needs the URL of an OpenAI-compatible endpoint, --model, and two tenants' keys,\n"
        "and sends only random words. The verdicts isolated and no-cache exit 0; leaks and\n"
        "inconclusive exit 1.",
    .options = options,
    .run = run,
    .local = true,
};
