/* Keyed fingerprints of a prompt's prefixes, at four lengths in each doubling. They are quick and
 * no MAC: they feed an estimate, and never decide who may read what. Does no I/O. */
#pragma once

#include "base/slice.h"

enum { REACH_PRINT_STEP = 128, REACH_PRINTS = 36 /* up to 128 KiB */ };

typedef struct {
    uint64_t words[4];
} reach_key;

typedef struct {
    uint64_t length; /* of the whole text */
    size_t count;
    uint64_t prints[REACH_PRINTS];
} reach_prints;

/* Of the pieces, one after the other. Texts under different `domain`s share no print. */
void reach_print(const reach_key *key, uint64_t domain, const slice *pieces, size_t count,
                 reach_prints *out);

/* How many bytes that many leading prints stand for. */
uint64_t reach_print_depth(size_t prints);

/* The share of the text that another has in common with it, if that many leading prints agree. It
 * is taken to end half-way to the next print. */
double reach_print_share(const reach_prints *text, size_t prints);

/* A keyed hash of a short name, under `parent`. */
uint64_t reach_print_name(const reach_key *key, uint64_t parent, slice name);
uint64_t reach_print_pair(const reach_key *key, uint64_t a, uint64_t b);
