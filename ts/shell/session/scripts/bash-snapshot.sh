# Prints the fields of a snapshot: the directory and the variables.

# In POSIX mode, `pwd` fails in a directory that has gone.
\builtin pwd @PWD_FLAG@ || \builtin printf '%s\n' "${PWD-}"
\builtin printf '\0'
if ((BASH_VERSINFO > 3)); then
  \builtin declare -p
else
  # In bash 3, `declare -p` needs names.
  \builtin eval '\builtin declare -p' "$__spawnkeep_names"
fi
