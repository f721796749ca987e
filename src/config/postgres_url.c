#include "config/postgres_url.h"

#include <libpq-fe.h>

#include "config/private_url.h"
#include "config/types.h"

DEFINE_OWNED(PQconninfoOption, PQconninfoFree)

enum { MOST_OPTIONS = 64, MOST_HOSTS = 16 };

static const char *const PATHS[] = {"sslrootcert", "sslcert",   "sslkey",
                                    "sslcrl",      "sslcrldir", "passfile"};

static slice option(const PQconninfoOption *options, const char *name) {
    for (; options->keyword; options++)
        if (strcmp(options->keyword, name) == 0)
            return slice_text(options->val);
    return (slice){0};
}

static bool is_here(slice host) {
    if (slice_starts(host, "/") || slice_is(host, "::1"))
        return true;
    SCOPED(buf) url = {0};
    buf_printf(&url, "http://%.*s", SLICE_ARG(host));
    const char *text = buf_cstr(&url);
    return private_url_judge(text) == URL_LOOPBACK && !strpbrk(text + strlen("http://"), ":/?#");
}

static kvs_status check_hosts(const place *at, const PQconninfoOption *options, bool *remote) {
    slice hosts = option(options, "host"), ports = option(options, "port");
    if (!hosts.len || hosts.ptr[hosts.len - 1] == ',' || !option(options, "dbname").len)
        return FAIL_AT(at, "needs a host and a database; write postgres://USER@HOST:PORT/DATABASE");
    while (ports.len) {
        slice port = slice_split(&ports, ',');
        uint64_t number = 0;
        if (port.len && (!slice_to_u64(port, &number) || !number || number > UINT16_MAX))
            return FAIL_AT(at, "has a port that is not a number from 1 to 65535");
    }
    for (size_t count = 1; hosts.len; count++) {
        slice host = slice_split(&hosts, ',');
        if (!host.len || count > MOST_HOSTS)
            return FAIL_AT(at, "takes 1 to %d hosts, none of them empty", MOST_HOSTS);
        *remote |= !is_here(host);
    }
    return KVS_OK;
}

static kvs_status add(const place *at, fleet_settings *fleet, const char *name, const char *value) {
    if (fleet->names.count == MOST_OPTIONS)
        return FAIL_AT(at, "has more than %d options", MOST_OPTIONS);
    const char **kept = &fleet->values.items[fleet->values.count++];
    *kept = arena_text(at->source->memory, slice_text(value));
    if (!(fleet->names.items[fleet->names.count++] =
              arena_text(at->source->memory, slice_text(name))) ||
        !*kept)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < COUNT_OF(PATHS); i++)
        if (strcmp(name, PATHS[i]) == 0 && strcmp(value, "system") != 0)
            return types_resolve_path(at, at->source->folder, value, kept);
    return KVS_OK;
}

/* Later options win, and any option wins over the environment. */
static kvs_status demand_tls(const place *at, const PQconninfoOption *options,
                             fleet_settings *fleet) {
    slice mode = option(options, "sslmode");
    if (mode.len && !slice_is(mode, "verify-full"))
        return FAIL_AT(at, "leads to another machine without verified TLS; write "
                           "sslmode=verify-full&sslrootcert=CA.pem, or if the network itself is "
                           "protected, set fleet.transport to any");
    TRY(add(at, fleet, "sslmode", "verify-full"));
    return add(at, fleet, "gssencmode", "disable");
}

kvs_status postgres_url_read(const place *at, fleet_settings *fleet) {
    OWNED(PQconninfoOption) options = PQconninfoParse(fleet->url, NULL);
    if (!options)
        return FAIL_AT(at, "is not a URL that libpq reads; check its %% escapes and option names");
    if (option(options, "password").len || option(options, "sslpassword").len)
        return FAIL_AT(at, "holds a password; move it to fleet.password, as {env: NAME} or "
                           "{file: PATH}");
    if (option(options, "service").len || option(options, "hostaddr").len)
        return FAIL_AT(at, "takes neither service nor hostaddr; name the hosts in the URL");
    bool remote = false;
    TRY(check_hosts(at, options, &remote));
    size_t room = MOST_OPTIONS * sizeof(const char *);
    fleet->names.items = (const char **)arena_alloc(at->source->memory, room);
    fleet->values.items = (const char **)arena_alloc(at->source->memory, room);
    if (!fleet->names.items || !fleet->values.items)
        return FAIL_NO_MEMORY();
    for (const PQconninfoOption *o = options; o->keyword; o++)
        if (o->val && *o->val)
            TRY(add(at, fleet, o->keyword, o->val));
    return remote && fleet->transport == TRANSPORT_VERIFIED ? demand_tls(at, options, fleet)
                                                            : KVS_OK;
}
