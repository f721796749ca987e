/* The `watch` section. */
#include "config/private_url.h"
#include "config/sections.h"

static const setting webhook_rows[] = {
    {"url", &type_text, offsetof(webhook_settings, url),
     "Where each alert is posted: by https, or to this machine."},
    {"secret", &type_secret, offsetof(webhook_settings, secret),
     "The key that signs each post. Required with `url`."},
    {"ca", &type_path, offsetof(webhook_settings, ca), "The CA certificates to trust for `url`.",
     .fallback_help = "the system's"},
    {0},
};

static kvs_status finish_webhook(const place *at, void *filled) {
    const webhook_settings *s = filled;
    if (!s->url)
        return secret_setting_is_set(&s->secret) || s->ca ? FAIL_AT(at, "needs a url") : KVS_OK;
    place url = schema_member(at, "url");
    if (private_url_judge(s->url) == URL_EXPOSED)
        return FAIL_AT(&url, "alerts are sent only by https, or to this machine; give such a URL, "
                             "with no user name in it");
    if (!secret_setting_is_set(&s->secret))
        return FAIL_AT(at, "needs a secret to sign with, such as `secret: {env: WEBHOOK_SECRET}`");
    return KVS_OK;
}

static const section section_webhook = {sizeof(webhook_settings), webhook_rows,
                                        .finish = finish_webhook};

static const setting rows[] = {
    {"probes", &type_number, offsetof(watch_settings, probes),
     "One user's recent probes that raise an alert.", .fallback = "32", .min = 4, .max = 1000000},
    {"tokens", &type_number, offsetof(watch_settings, tokens),
     "One user's recent tokens that raise an alert on floods, population or bulk reads.",
     .fallback = "2000000", .min = 1000, .max = 1000000000000},
    {"webhook", &type_section, offsetof(watch_settings, webhook), "Where else alerts go.",
     .section = &section_webhook},
    {0},
};

const section section_watch = {sizeof(watch_settings), rows};
