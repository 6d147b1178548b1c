# After an `exit` in a function, its local variables are still there. So the global ones are marked
# with `-t`, which means nothing for a variable. Under `set -a`, that would export them too.
[[ -o allexport ]] && __spawnkeep_exporting=-a || __spawnkeep_exporting=+a
\builtin set +a
((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 402)) &&
  \builtin eval '\builtin declare -gt __spawnkeep_marked=1' "$__spawnkeep_names"
# For a reference, that has marked its target.
((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 403)) &&
  \builtin eval "for __spawnkeep_name in $__spawnkeep_names"'; do
    [[ ! -R $__spawnkeep_name ]] || \builtin declare -gnt "$__spawnkeep_name"
  done'
\builtin set "$__spawnkeep_exporting"

# Prints the global variables that local ones hide. An `unset` in a deeper function takes one layer away.
((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 404)) && (
  \builtin set +u
  FUNCNEST=
  __spawnkeep_uncover() {
    for __spawnkeep_layer in "${FUNCNAME[@]}"; do
      for __spawnkeep_name; do
        [[ $__spawnkeep_name == FUNCNAME || $__spawnkeep_name == __spawnkeep_* ]] ||
          \builtin eval "[[ \${$__spawnkeep_name@a} == *t* ]] || \builtin unset -v $__spawnkeep_name"
      done
    done
  }
  \builtin eval __spawnkeep_uncover "$__spawnkeep_names"
  \builtin declare -pt
)
