/* A real PostgreSQL on loopback, one for the whole test program. It starts on first use and ends
 * with the program. Call these from the main thread. */
#pragma once

#include "db/postgres.h"

/* Empties its one database. Close every db on it first. */
void test_postgres_reset(void);

/* The settings of the node of that name, with `folder` as its own. The caller releases them. */
const settings *test_postgres_settings(const char *node, const char *folder);

/* A new pool of connections to that database, as another node would have. */
db *test_postgres_open(void);

/* Ends it as a crash would. The next of the calls above, or test_postgres_start, brings it back. */
void test_postgres_crash(void);
void test_postgres_start(void);
