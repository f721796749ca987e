#include "cli/cmd_check_setup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "check/remote.h"
#include "check/wire.h"
#include "cli/output.h"
#include "config/charset.h"
#include "config/engine_url.h"
#include "crypto/random.h"

enum { DEFAULT_RATE = 10, DEFAULT_REQUESTS = 5000, DEFAULT_TOKENS = 2000000 };
enum { MAX_KEY_FILE = 64 << 10, MAX_BUDGET = 1000000000, MAX_RATE = 100000, BAR_CELLS = 24 };

kvs_status check_setup_count(invocation *in, const char *option, uint64_t least, uint64_t most,
                             uint64_t *value) {
    const char *text = command_value(in, option);
    if (text && (!slice_to_u64(slice_text(text), value) || *value < least || *value > most))
        return FAIL_USAGE(in, "--%s must be a whole number from %" PRIu64 " to %" PRIu64, option,
                          least, most);
    return KVS_OK;
}

static kvs_status read_rate(invocation *in, double *rate) {
    const char *text = command_value(in, "rate");
    char *end = NULL;
    *rate = text ? strtod(text, &end) : DEFAULT_RATE;
    if ((end && *end) || !(*rate >= 0.01 && *rate <= MAX_RATE))
        return FAIL_USAGE(in, "--rate must be from 0.01 to %d requests a second", MAX_RATE);
    return KVS_OK;
}

static kvs_status find_key(const char *given, buf *out) {
    slice name = slice_text(given), source = slice_split(&name, ':');
    if (name.len && slice_is(source, "file")) {
        SCOPED(buf) bytes = {0};
        TRY(file_read((const char *)name.ptr, MAX_KEY_FILE, &bytes));
        return charset_decode((const char *)name.ptr, buf_slice(&bytes), out);
    }
    const char *key = name.len && slice_is(source, "env") ? getenv((const char *)name.ptr) : given;
    if (!key)
        return FAIL(KVS_INVALID, "the environment variable that it names is not set");
    buf_text(out, key);
    return buf_status(out);
}

static kvs_status read_key(invocation *in, const char *option, buf *out) {
    const char *given = command_value(in, option);
    if (!given)
        return FAIL_USAGE(in, "check needs --%s KEY", option);
    SCOPED(buf) text = {0};
    if (find_key(given, &text) != KVS_OK)
        return FAIL_USAGE(in, "--%s: %s", option, status_message());
    slice key = slice_trim(buf_slice(&text));
    bool plain = key.len > 0;
    for (size_t i = 0; i < key.len; i++)
        plain &= key.ptr[i] > ' ' && key.ptr[i] <= '~';
    if (!plain)
        return FAIL_USAGE(in, "--%s must be one word of printable ASCII", option);
    buf_add(out, key);
    buf_cstr(out);
    return buf_status(out);
}

static kvs_status read_routes(invocation *in, bool *routes) {
    slice rest = slice_text(command_value(in, "routes"));
    for (target_route route = 0; route < TARGET_ROUTES; route++)
        routes[route] = !rest.len;
    while (rest.len) {
        slice name = slice_trim(slice_split(&rest, ','));
        target_route route = 0;
        while (route < TARGET_ROUTES && !slice_is_nocase(name, wire_route_name(route)) &&
               !slice_is(name, wire_route_path(route)))
            route++;
        if (route == TARGET_ROUTES)
            return FAIL_USAGE(in,
                              "--routes: \"%.*s\" is none of chat, completions, responses, "
                              "messages and embeddings",
                              SLICE_ARG(name));
        routes[route] = true;
    }
    return KVS_OK;
}

static kvs_status read_target(check_setup *s, invocation *in) {
    engine_url url;
    if (!in->argument_count)
        return FAIL_USAGE(in, "check needs the URL of an endpoint of your own");
    if (engine_url_parse(in->arguments[0], &url) != KVS_OK)
        return FAIL_USAGE(in, "URL: %s", status_message());
    engine_url_format(&url, &s->url);
    buf_cstr(&s->url);
    s->model = command_value(in, "model");
    if (!s->model)
        return FAIL_USAGE(in, "check needs --model NAME");
    TRY(read_key(in, "key", &s->keys[TARGET_OWNER]));
    TRY(read_key(in, "other-key", &s->keys[TARGET_OTHER]));
    if (slice_equal(buf_slice(&s->keys[TARGET_OWNER]), buf_slice(&s->keys[TARGET_OTHER])))
        return FAIL_USAGE(in, "--key and --other-key are the same; give the keys of two tenants");
    return buf_status(&s->url);
}

kvs_status check_setup_read(check_setup *s, invocation *in) {
    check_client *c = &s->client;
    c->budget = (client_cost){DEFAULT_REQUESTS, DEFAULT_TOKENS};
    TRY(read_target(s, in));
    TRY(read_routes(in, s->routes));
    TRY(read_rate(in, &c->rate));
    TRY(check_setup_count(in, "max-requests", 1, MAX_BUDGET, &c->budget.requests));
    TRY(check_setup_count(in, "max-tokens", 1, MAX_BUDGET, &c->budget.tokens));
    random_fill(SPAN_OF(c->random));
    remote_options options = {buf_cstr(&s->url),
                              s->model,
                              {buf_cstr(&s->keys[TARGET_OWNER]), buf_cstr(&s->keys[TARGET_OTHER])},
                              command_value(in, "ca")};
    return remote_new(&options, &c->target);
}

static void draw_bar(const check_client *c, void *context) {
    (void)context;
    uint64_t done = c->spent.requests;
    uint64_t total = c->expected_requests > done ? c->expected_requests : done + 1;
    fputs("\r", stderr);
    for (uint64_t cell = 0; cell < BAR_CELLS; cell++)
        fputs(cell < done * BAR_CELLS / total ? "█" : "░", stderr);
    fprintf(stderr, " %" PRIu64 " of about %" PRIu64 " requests  %s\033[K", done, total,
            c->activity ? c->activity : "");
}

void check_setup_begin(check_setup *s, client_cost expected) {
    check_client *c = &s->client;
    output_note("Sending random words to %s, model %s.", buf_cstr(&s->url), s->model);
    output_note("Cost: about %" PRIu64 " requests and %" PRIu64 " tokens; never more than %" PRIu64
                " requests and %" PRIu64 " tokens, at %g requests a second.",
                expected.requests, expected.tokens, c->budget.requests, c->budget.tokens, c->rate);
    c->expected_requests = expected.requests;
    s->bar_shown = isatty(STDERR_FILENO);
    c->on_progress = s->bar_shown ? draw_bar : NULL;
}

void check_setup_end(check_setup *s) {
    if (s->bar_shown)
        fputs("\r\033[K", stderr);
    s->bar_shown = false;
}

void check_setup_cleanup(check_setup *s) {
    check_setup_end(s);
    remote_free(s->client.target);
    buf_cleanup(&s->url);
    for (size_t k = 0; k < TARGET_KEYS; k++)
        buf_cleanup(&s->keys[k]);
}
