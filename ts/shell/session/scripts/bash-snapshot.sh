# Prints the fields of a snapshot: the directory, three lists of options, and the variables.

# In POSIX mode, `pwd` fails in a directory that has gone.
\builtin pwd "$__spawnkeep_pwd_flag" || \builtin printf '%s\n' "${PWD-}"
if ((BASH_VERSINFO > 3)); then
  \builtin printf '\0%s\0%s\0\0' "$SHELLOPTS" "${BASHOPTS-}"
  \builtin declare -p
else
  # bash 3 has no BASHOPTS, and its `declare -p` needs names.
  \builtin printf '\0%s\0\0' "$SHELLOPTS"
  \builtin shopt -s
  \builtin printf '\0'
  \builtin set -B
  \builtin eval '\builtin declare -p' '"${!'{{A..Z},{a..z},_}'@}"'
fi
