#include "erase/page.h"

#include "base/html.h"
#include "erase/certificate.h"
#include "json/tree.h"

static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n<style>\n"
    "body{font:16px/1.5 Georgia,serif;color:#1a1a1a;background:#fff;max-width:48rem;"
    "margin:2.5rem auto;padding:0 1.25rem;overflow-wrap:anywhere}\n"
    "h1{font-size:1.9rem;margin:0 0 1rem}h2{font-size:1.15rem;margin:2rem 0 "
    ".5rem;break-after:avoid}\n"
    ".lead{border-left:4px solid #1f5c3d;padding:.25rem 1rem}.lead.none{border-color:#a3261b}\n"
    "table{border-collapse:collapse;width:100%}tr{break-inside:avoid}\n"
    "th,td{text-align:left;vertical-align:top;padding:.4rem .75rem .4rem 0;"
    "border-top:1px solid #ccc}th{width:30%}\n"
    "bdi{white-space:pre-wrap}small{display:block;color:#555}.open{color:#a3261b}\n"
    "pre{font-size:.6rem;line-height:1.3;white-space:pre-wrap;word-break:break-all;color:#555}\n"
    "@media print{body{font-size:10.5pt;margin:0}}\n</style>\n";

static const struct {
    const char *status, *words;
    bool gone;
} RESULTS[] = {
    {"key-destroyed", "Made unreadable: the key is destroyed", true},
    {"overwritten", "Overwritten", true},
    {"engine-restarted", "The process that held it has ended", true},
    {"unreachable", "Not erased, but out of reach of any request", false},
    {"not-covered", "Not covered by this certificate", false},
};

static json_int_t number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

/* Isolated, so that a name in a right-to-left script cannot reorder the sentence around it. */
static void write_text(buf *out, slice text) {
    buf_text(out, "<bdi>");
    html_slice(out, text);
    buf_text(out, "</bdi>");
}

static void write_member(buf *out, const json_t *object, const char *key) {
    write_text(out, jtree_text(object, key));
}

/* Leaves out what is absent. */
static void write_row(buf *out, const char *label, const json_t *object, const char *key) {
    if (!jtree_text(object, key).len)
        return;
    buf_printf(out, "<tr><th>%s<td>", label);
    write_member(out, object, key);
    buf_u8(out, '\n');
}

/* 2026-01-31T23:59:59.123Z as 2026-01-31 at 23:59:59 UTC. */
static void write_time(buf *out, slice time) {
    html_slice(out, slice_split(&time, 'T'));
    buf_text(out, " at ");
    html_slice(out, slice_split(&time, '.'));
    buf_text(out, " UTC");
}

static size_t result_of(const json_t *place) {
    size_t i = 0;
    while (i + 1 < COUNT_OF(RESULTS) && !slice_is(jtree_text(place, "status"), RESULTS[i].status))
        i++;
    return i;
}

static void write_lead(buf *out, const json_t *claims, const json_t *erasure) {
    const json_t *places = json_object_get(erasure, "places");
    size_t open = 0;
    for (size_t i = 0; i < json_array_size(places); i++)
        open += !RESULTS[result_of(json_array_get(places, i))].gone;
    slice level = jtree_text(erasure, "level");
    buf_text(out, "<div class=\"lead\"><p>On ");
    write_time(out, jtree_text(claims, "time"));
    buf_text(out, ", kvseal recorded that it had erased the cache of ");
    if (!slice_is(level, "org")) {
        buf_text(out, "one ");
        html_slice(out, level);
        buf_text(out, " of ");
    }
    buf_text(out, "the organisation <b>");
    write_member(out, erasure, "org");
    buf_text(out, "</b>.<p>A language model keeps a cache of what it has read, from which prompts "
                  "can be recovered. Outside the model's own memory, kvseal stores that cache only "
                  "in encrypted form, and erases it by destroying the keys.");
    if (open)
        buf_printf(out,
                   "<p>For <b>%zu of the %zu places</b> listed below, this certificate does not "
                   "claim erasure.",
                   open, json_array_size(places));
    buf_text(out, "</div>\n");
}

static void write_person(buf *out, const json_t *person, const json_t *matches) {
    const json_t *names = json_object_get(person, "names");
    size_t unknown = 0;
    for (size_t i = 0; i < json_array_size(names); i++)
        unknown += !number(json_array_get(names, i), "users");
    buf_printf(out, "<tr><th>Names asked for<td>%zu, looked for in every project",
               json_array_size(names));
    if (unknown)
        buf_printf(out, ". <span class=\"open\">No key existed for %zu of them.</span>", unknown);
    buf_text(out, "<small>The certificate holds no name. Only the holder of its secret can match "
                  "names to it.</small>\n");
    for (size_t i = 0; i < json_array_size(matches); i++) {
        const json_t *match = json_array_get(matches, i);
        json_int_t users = number(match, "users");
        buf_text(out, "<tr><th>Name<td>");
        write_member(out, match, "name");
        if (users)
            buf_printf(out, "<small>Matched with the secret. Erased in %lld project%s.</small>\n",
                       users, users == 1 ? "" : "s");
        else if (json_is_true(json_object_get(match, "listed")))
            buf_text(out, "<small class=\"open\">No key existed for this name, so nothing was "
                          "erased under it.</small>\n");
        else
            buf_text(out, "<small class=\"open\">This certificate does not cover this name."
                          "</small>\n");
    }
}

static void write_requester(buf *out, const json_t *by) {
    if (!by)
        return;
    slice through = jtree_text(by, "through");
    buf_text(out, "<tr><th>Requested by<td>");
    if (slice_is(through, "gateway")) {
        buf_text(out, "A client, for its own data");
    } else {
        buf_text(out, "An ");
        write_member(out, by, "role");
        buf_text(out, slice_is(through, "state-folder") ? ", on the server itself"
                                                        : ", through the admin API");
    }
    if (json_object_get(by, "id")) {
        buf_text(out, "<small>Credential ");
        write_member(out, by, "id");
        buf_text(out, "</small>");
    }
    buf_u8(out, '\n');
}

static void write_subject(buf *out, const json_t *erasure, const json_t *matches) {
    buf_text(out, "<h2>What was erased</h2>\n<table>\n");
    write_row(out, "Certificate number", erasure, "id");
    write_row(out, "Reference", erasure, "ref");
    write_row(out, "Organisation", erasure, "org");
    write_row(out, "Project", erasure, "project");
    write_row(out, "User, by pseudonym", erasure, "user");
    write_row(out, "Session, by pseudonym", erasure, "session");
    if (json_object_get(erasure, "person"))
        write_person(out, json_object_get(erasure, "person"), matches);
    write_row(out, "Kind of information", json_object_get(erasure, "sanitization"), "information");
    buf_printf(out, "<tr><th>Cache keys destroyed<td>%lld\n<tr><th>Access keys revoked<td>%lld\n",
               number(erasure, "generations_destroyed"), number(erasure, "keys_revoked"));
    if (json_is_true(json_object_get(erasure, "name_kept")))
        buf_text(out, "<small>The user keeps their access key, and so their name stays on record."
                      "</small>\n");
    write_requester(out, json_object_get(erasure, "requested_by"));
    buf_text(out, "</table>\n");
}

static void write_places(buf *out, const json_t *places) {
    buf_text(out,
             "<h2>Where the data may have been</h2>\n<p>A <i>tier</i> is a store of encrypted "
             "cache. The <i>root</i> is the key that protects all other keys. An <i>engine</i> "
             "is the program that runs a model, and its <i>heap</i> is its general working "
             "memory.\n<table>\n");
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *place = json_array_get(places, i);
        size_t result = result_of(place);
        buf_text(out, "<tr><th>");
        SCOPED(buf) name = {0};
        certificate_name_place(place, &name);
        write_text(out, buf_slice(&name));
        out->failed |= name.failed;
        buf_printf(out, "<td><span%s>%s</span><small>",
                   RESULTS[result].gone ? "" : " class=\"open\"", RESULTS[result].words);
        write_member(out, place, "detail");
        slice category = jtree_text(place, "category");
        if (category.len && !slice_is(category, "none")) {
            buf_text(out, " Method: ");
            write_member(out, place, "method");
            buf_text(out, "; category: ");
            write_text(out, category);
            buf_u8(out, '.');
        }
        buf_text(out, "</small>\n");
    }
    buf_text(out, "</table>\n");
}

static void write_nodes(buf *out, const json_t *nodes) {
    if (!json_array_size(nodes))
        return;
    buf_text(out, "<h2>The servers of the fleet</h2>\n<table>\n");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        buf_text(out, "<tr><th>");
        write_member(out, json_array_get(nodes, i), "name");
        buf_text(out, "<td>");
        write_member(out, json_array_get(nodes, i), "outcome");
    }
    buf_text(out, "\n</table>\n");
}

static void write_list(buf *out, const json_t *texts) {
    buf_text(out, "<ul>\n");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        buf_text(out, "<li>");
        write_text(out, jtree_string(json_array_get(texts, i)));
    }
    buf_text(out, "</ul>\n");
}

static void write_erasure(buf *out, const json_t *claims, const json_t *matches) {
    const json_t *erasure = json_object_get(claims, "erasure");
    const json_t *how = json_object_get(erasure, "sanitization");
    buf_text(out, "<title>Certificate of erasure</title>\n<h1>Certificate of erasure</h1>\n");
    write_lead(out, claims, erasure);
    write_subject(out, erasure, matches);
    write_places(out, json_object_get(erasure, "places"));
    write_nodes(out, json_object_get(erasure, "nodes"));
    buf_text(out, "<h2>What kvseal does not control</h2>\n");
    write_list(out, json_object_get(erasure, "not_controlled"));
    buf_text(out, "<h2>How it was done</h2>\n<table>\n");
    write_row(out, "Tool", how, "tool");
    write_row(out, "Verification", how, "verification");
    write_row(out, "Where the root key is kept", json_object_get(erasure, "root"), "location");
    write_row(out, "What that assures", json_object_get(erasure, "root"), "assurance");
    write_row(out, "Fields modelled on", how, "modelled_on");
    buf_text(out, "</table>\n");
}

static void write_no_key(buf *out, const json_t *claims) {
    const json_t *finding = json_object_get(claims, "no_key");
    buf_text(out, "<title>No key was found</title>\n<h1>No key was found</h1>\n"
                  "<div class=\"lead none\"><p><b>This is not a certificate of erasure.</b><p>On ");
    write_time(out, jtree_text(claims, "time"));
    buf_text(out, ", kvseal looked for the name below. ");
    write_member(out, finding, "meaning");
    buf_text(out, "</div>\n<h2>What was looked for</h2>\n<table>\n");
    write_row(out, "Reference", finding, "ref");
    write_row(out, "Scope", finding, "scope");
    if (json_object_get(finding, "names")) {
        buf_text(out, "<tr><th>Names<td>");
        write_list(out, json_object_get(finding, "names"));
    }
    write_row(out, "The part that is unknown", finding, "unknown");
    buf_text(out, "</table>\n");
}

void page_write_head(buf *out) {
    buf_text(out, HEAD);
}

void page_write(const json_t *claims, slice token, const json_t *matches, buf *out) {
    buf_text(out, HEAD);
    if (json_object_get(claims, "erasure"))
        write_erasure(out, claims, matches);
    else
        write_no_key(out, claims);
    buf_printf(out, "<h2>How to check this page</h2>\n<p>This is record %lld of the audit log ",
               number(json_object_get(claims, "log"), "seq"));
    write_member(out, claims, "iss");
    buf_text(out, ". Its signature and its place in that log were verified when this page was "
                  "made. A page can be edited, so the evidence is the signed text below. Save it "
                  "as a file, get the operator's public keys by a route that you trust, and run "
                  "<code>kvseal verify FILE --trust KEYS</code>.\n<pre>");
    html_slice(out, token);
    buf_text(out, "</pre>\n</html>\n");
}
