/* A section for each model: what its engines say of themselves, and what proofs showed. Declared in
 * about.h. */
#include "engine/llama/chain.h"
#include "engine/replica.h"
#include "report/about.h"
#include "json/tree.h"

/* A model, with the replicas that this report may speak of. */
typedef struct {
    const inquiry *q;
    dossier *d;
    const model_settings *model;
    const json_t *described;
    const json_t *replicas[ENGINE_MAX_REPLICAS];
    size_t count;
} lineup;

static const char REPORTED[] = "As the engine reports it.";
static const char UNREPORTED[] = "The engine has not reported it.";

static bool is_up(const json_t *entry) {
    return json_is_true(json_object_get(entry, "up"));
}

static const char *name_of(const lineup *l, size_t index) {
    return l->q->org.len ? dossier_text(l->d, "replica %zu", index + 1)
                         : about_member(l->replicas[index], "name");
}

/* What a replica said before it went down may not hold for the next process. */
static const json_t *reported_by(const json_t *entry) {
    return is_up(entry) ? json_object_get(entry, "reported") : NULL;
}

static fact reported(const json_t *entry, const char *key) {
    const char *value = about_member(reported_by(entry), key);
    if (!value[0] || strcmp(value, "unknown") == 0)
        return (fact){.basis = BASIS_UNKNOWN, .value = "", .detail = UNREPORTED};
    return (fact){.basis = BASIS_MEASURED, .value = value, .detail = REPORTED};
}

static bool has_proof(const json_t *entry, const char *verdict) {
    const json_t *routes = json_object_get(entry, "routes");
    for (size_t i = 0; is_up(entry) && i < json_array_size(routes); i++)
        if (slice_is(jtree_text(json_array_get(routes, i), "proof"), verdict))
            return true;
    return false;
}

static fact read_version(const lineup *l, const json_t *entry) {
    (void)l;
    return reported(entry, "version");
}

static fact read_caching(const lineup *l, const json_t *entry) {
    (void)l;
    if (has_proof(entry, "isolated") || has_proof(entry, "sampled") || has_proof(entry, "leaks"))
        return (fact){.basis = BASIS_MEASURED, .value = "on", "A proof saw state being reused."};
    fact claimed = reported(entry, "prefix_caching");
    if (claimed.basis == BASIS_UNKNOWN && has_proof(entry, "no-cache"))
        return (fact){.basis = BASIS_MEASURED, .value = "off", "A proof saw no state reused."};
    return claimed;
}

static fact read_block_size(const lineup *l, const json_t *entry) {
    uint64_t tokens = about_number(reported_by(entry), "block_tokens");
    slice saves = jtree_text(l->described, "saves");
    if (slice_is(saves, "blocks"))
        return (fact){.basis = BASIS_CONFIGURED,
                      .value = dossier_count(l->d, CHAIN_BLOCK_TOKENS, "token"),
                      "Of the blocks that kvseal stores. A slot reuses state token by token."};
    if (saves.len)
        return (fact){.basis = BASIS_MEASURED,
                      .value = "no blocks",
                      dossier_text(l->d,
                                   "This model's state cannot be cut into blocks; kvseal "
                                   "stores %.*s.",
                                   SLICE_ARG(saves))};
    if (!tokens)
        return reported(NULL, "");
    return (fact){.basis = BASIS_MEASURED, .value = dossier_count(l->d, tokens, "token"), REPORTED};
}

static fact read_block_hash(const lineup *l, const json_t *entry) {
    if (l->model->engine != ENGINE_LLAMA_SERVER)
        return reported(entry, "block_hash");
    return (fact){.basis = BASIS_CONFIGURED,
                  .value = "none in the engine",
                  "llama-server compares tokens. kvseal names stored blocks by an HMAC-SHA256 "
                  "chain under the scope's key."};
}

static fact read_logging(const lineup *l, const json_t *entry) {
    if (l->model->engine == ENGINE_LLAMA_SERVER)
        return (fact){.basis = BASIS_CONFIGURED,
                      .value = "no",
                      "kvseal starts the engine, and refuses the flags that write prompts out."};
    fact told = reported(entry, "request_log");
    if (told.basis == BASIS_UNKNOWN)
        return told;
    told.attention = strcmp(told.value, "on") == 0;
    told.value = told.attention ? "request log on" : "request log off";
    told.detail = "The engine's --log-requests flag at its start. It does not report a later "
                  "change, and can also dump requests to files.";
    return told;
}

static fact read_own_tier(const lineup *l, const json_t *entry) {
    (void)l;
    fact told = reported(entry, "offload_tier");
    told.attention = told.basis != BASIS_UNKNOWN;
    told.detail = told.attention
                      ? "The engine reports a further cache tier. Proofs do not cover state that "
                        "comes back from it, and kvseal seals only what its plug-in is handed."
                      : "The engine has reported none, but it does not report every connector.";
    return told;
}

/* One fact where the replicas agree, else one for each. */
static void add_trait(const lineup *l, const char *id, const char *label,
                      fact (*read)(const lineup *, const json_t *entry)) {
    fact each[ENGINE_MAX_REPLICAS] = {read(l, l->replicas[0])};
    bool agreed = true;
    for (size_t i = 1; i < l->count; i++) {
        each[i] = read(l, l->replicas[i]);
        agreed &= !strcmp(each[i].value, each[0].value) && !strcmp(each[i].detail, each[0].detail);
    }
    for (size_t i = 0; i < (agreed ? 1 : l->count); i++) {
        each[i].id = id;
        each[i].label = label;
        each[i].subject = agreed ? NULL : name_of(l, i);
        dossier_add(l->d, &each[i]);
    }
}

static void add_proof(const lineup *l, size_t index, const json_t *route) {
    const char *verdict = about_member(route, "proof"), *path = about_member(route, "route");
    fact f = {"proof", "Proof", BASIS_MEASURED, verdict};
    f.subject = l->count > 1 ? dossier_text(l->d, "%s on %s", path, name_of(l, index)) : path;
    bool open = json_is_true(json_object_get(route, "open"));
    if (strcmp(verdict, "waived") == 0) {
        f.basis = BASIS_CONFIGURED;
    } else if (strcmp(verdict, "pending") == 0) {
        f.basis = BASIS_UNKNOWN;
        f.detail = "No proof has finished yet, so the route is closed.";
    } else {
        /* Why a proof failed can name an address, or speak of others' traffic. */
        const char *evidence = open || !l->q->org.len ? about_member(route, "evidence") : "";
        f.detail =
            dossier_text(l->d, "Run %s%s%s.%s", about_written_time(l->d, jtree_text(route, "time")),
                         evidence[0] ? "; " : "", evidence, open ? "" : " The route is closed.");
    }
    f.attention = !open;
    dossier_add(l->d, &f);
}

static void add_proofs(const lineup *l) {
    static const char *const told[][2] = {
        [PROOFS_ON] = {"required",
                       "A route is served only after a test since the engine's last start, in "
                       "which one scope must hit its own cached state and another must miss it."},
        [PROOFS_SAMPLED] = {"sampled",
                            "The engines are behind a router, which counts as one replica here. "
                            "Tests reach whichever of them answer, so one that leaks can go "
                            "unnoticed, and a new one serves before it is tested."},
        [PROOFS_OFF] = {"waived", "The operator turned proofs off. Routes are served without "
                                  "evidence that the engine keeps tenants apart."},
    };
    proof_setting mode = l->model->proof;
    DOSSIER_ADD(l->d, "proofs", "Isolation proofs", BASIS_CONFIGURED, told[mode][0], told[mode][1],
                .attention = mode != PROOFS_ON);
    for (size_t i = 0; i < l->count; i++) {
        const json_t *routes = json_object_get(l->replicas[i], "routes");
        for (size_t j = 0; is_up(l->replicas[i]) && j < json_array_size(routes); j++)
            add_proof(l, i, json_array_get(routes, j));
    }
}

static void add_offload(const lineup *l) {
    uint64_t clients = about_number(json_object_get(l->described, "offload"), "clients");
    if (!l->model->offload)
        DOSSIER_ADD(l->d, "offload", "Offload to kvseal", BASIS_CONFIGURED, "off",
                    "State stays in the engine. An erasure makes it unreachable, and the bytes "
                    "remain until the engine evicts them.");
    else
        DOSSIER_ADD(l->d, "offload", "Offload to kvseal", BASIS_MEASURED,
                    clients ? "plug-in connected" : "no plug-in connected",
                    "Blocks that the engine's plug-in hands over are sealed and kept on the tiers.",
                    .attention = !clients);
    add_trait(l, "engine_tier", "The engine's own offload tier", read_own_tier);
}

static size_t count_plain(const text_list *urls) {
    size_t plain = 0;
    for (size_t i = 0; i < urls->count; i++)
        plain += !slice_is_nocase(slice_first(slice_text(urls->items[i]), 6), "https:");
    return plain;
}

static void add_link(const lineup *l) {
    const model_settings *m = l->model;
    size_t plain = about_reservation(m, l->q->org) ? 0 : count_plain(&m->urls);
    for (size_t i = 0; i < m->reserved_count; i++)
        if (about_concerns(l->q, slice_text(m->reserved[i].org)))
            plain += count_plain(&m->reserved[i].urls);
    DOSSIER_ADD(l->d, "engine_link", "Link to the engine", BASIS_CONFIGURED,
                m->engine == ENGINE_LLAMA_SERVER ? "a private socket on the host"
                : plain                          ? "not encrypted"
                                                 : "TLS");
}

static void add_slot_eviction(const lineup *l) {
    slice saves = jtree_text(l->described, "saves");
    bool overwrites = slice_is(saves, "blocks");
    const char *detail =
        overwrites ? "A slot is overwritten at an erasure, and when it passes to another org."
        : saves.len
            ? "This model's slots cannot be overwritten. An erasure empties them, and the "
              "bytes stay until they are reused or the engine restarts."
            : "The engine is down, so it is not known whether its slots can be overwritten.";
    DOSSIER_ADD(l->d, "engine_eviction", "Eviction in the engine", BASIS_CONFIGURED, "by kvseal",
                detail, .attention = saves.len && !overwrites);
}

static void add_model(const lineup *l, const json_t *users) {
    dossier *d = l->d;
    size_t up = 0;
    for (size_t i = 0; i < l->count; i++)
        up += is_up(l->replicas[i]);
    dossier_section(d, "model", dossier_text(d, "Model %s", l->model->name), l->model->name);
    DOSSIER_ADD(d, "engine", "Engine", BASIS_CONFIGURED, engine_kind_name(l->model->engine));
    add_trait(l, "engine_version", "Engine version", read_version);
    DOSSIER_ADD(d, "replicas", "Replicas up", BASIS_MEASURED,
                dossier_text(d, "%zu of %zu", up, l->count), .attention = !up || up < l->count);
    add_trait(l, "prefix_caching", "Prefix caching", read_caching);
    add_trait(l, "block_size", "Block size", read_block_size);
    add_trait(l, "block_hash", "Block-hash algorithm", read_block_hash);
    add_proofs(l);
    add_trait(l, "engine_logs_prompts", "Prompts logged by the engine", read_logging);
    if (l->model->engine == ENGINE_LLAMA_SERVER) {
        add_slot_eviction(l);
    } else {
        DOSSIER_ADD(d, "engine_eviction", "Eviction in the engine", BASIS_UNKNOWN,
                    .detail =
                        "The engine decides, and kvseal does not see how long a block stays.");
        add_offload(l);
    }
    add_link(l);
    about_sharing(l->q, l->described, users, d);
}

kvs_status about_engines(const inquiry *q, dossier *d) {
    json_auto_t *users = json_object();
    TRY(about_read_users(q, users));
    for (size_t i = 0; i < json_array_size(q->models); i++) {
        lineup l = {q, d, .described = json_array_get(q->models, i)};
        l.model = about_model_named(q, jtree_text(l.described, "name"));
        if (!l.model || !about_shows_model(q, l.model))
            continue;
        const json_t *replicas = json_object_get(l.described, "replicas");
        for (size_t j = 0; j < json_array_size(replicas) && l.count < ENGINE_MAX_REPLICAS; j++)
            if (!q->org.len || about_serves(l.model, json_array_get(replicas, j), q->org))
                l.replicas[l.count++] = json_array_get(replicas, j);
        add_model(&l, users);
    }
    return KVS_OK;
}
