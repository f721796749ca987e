/* The man page and the shells' completions, written from the command table during the build. */
#pragma once

#include "cli/command.h"

/* Each table of commands ends with NULL. */
void manual_write_page(buf *out, const command *const *commands);
void manual_write_bash(buf *out, const command *const *commands);
void manual_write_zsh(buf *out, const command *const *commands);
void manual_write_fish(buf *out, const command *const *commands);
