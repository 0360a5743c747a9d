#pragma once

/// Carries the file at `path`, a string literal, inside this binary, from `name_begin` to `name_end`.
#define RANKFOLD_EMBED_FILE(name, path)                                                             \
  asm(".pushsection .rodata\n" #name "_begin:\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char name##_begin[];                               \
  extern "C" [[gnu::visibility("hidden")]] const char name##_end[]
