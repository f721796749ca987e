/* Solves audit games for the benchmark and the tests. Each line of input is a JSON object
 * {"budget": m, "targets": [[u, c], ...]}, and gets a line of output. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "stats/origami.h"
#include "json/write.h"

enum { MOST_TARGETS = 10000 };

static kvs_status solve(const char *line, buf *out) {
    static origami_target targets[MOST_TARGETS];
    static double probabilities[MOST_TARGETS];
    json_auto_t *game = json_loads(line, 0, NULL);
    json_t *pairs;
    double budget;
    if (json_unpack(game, "{s:F,s:o}", "budget", &budget, "targets", &pairs) != 0)
        return FAIL(KVS_INVALID, "a game needs a budget and targets");
    size_t count = json_array_size(pairs);
    for (size_t i = 0; i < count; i++)
        if (i == MOST_TARGETS || json_unpack(json_array_get(pairs, i), "[FF]",
                                             &targets[i].unaudited, &targets[i].audited) != 0)
            return FAIL(KVS_INVALID, "targets are up to %d pairs of numbers", MOST_TARGETS);
    origami_outcome solved;
    TRY(origami_solve(targets, count, budget, probabilities, &solved));
    buf_u8(out, '{');
    jwrite_double(out, "level", solved.level);
    jwrite_double(out, "uniform_level", solved.uniform_level);
    jwrite_double(out, "gain", solved.gain);
    jwrite_double(out, "gini", solved.gini);
    jwrite_open(out, "probabilities", '[');
    for (size_t i = 0; i < count; i++)
        jwrite_double(out, NULL, probabilities[i]);
    buf_text(out, "]}");
    return buf_status(out);
}

int main(void) {
    char *line = NULL;
    size_t room = 0;
    kvs_status status = KVS_OK;
    while (status == KVS_OK && getline(&line, &room, stdin) > 0) {
        SCOPED(buf) out = {0};
        if ((status = solve(line, &out)) == KVS_OK)
            puts(buf_cstr(&out));
        else
            (void)fprintf(stderr, "%s\n", status_message());
    }
    free(line);
    return status != KVS_OK;
}
