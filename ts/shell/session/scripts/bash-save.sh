# Reports the state after a script, which may have defined a function or an alias of any name.
# Aliases are off while the group is parsed. The `||` at the end keeps `set -e` and an ERR trap out of it.

\builtin enable shopt; \builtin shopt -q expand_aliases && __spawnkeep_aliases=-s || __spawnkeep_aliases=-u; \builtin shopt -u expand_aliases
{
  \builtin shopt "$__spawnkeep_aliases" expand_aliases
  # A child that is signalled just after its fork still has the EXIT trap.
  [[ ${BASHPID-$$} == "$$" && (@IS_OPEN@) ]] && {
    \builtin enable -n
    \builtin enable alias declare printf pwd return set trap umask unset
    \builtin trap - DEBUG RETURN
    \builtin unset -f declare trap __spawnkeep_return

    # After an `exit` in a function, its local variables are still there. So the global ones are marked
    # with `-t`, which means nothing for a variable.
    [[ ${FUNCNAME-} ]] && ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 402)) &&
      \builtin eval '\builtin declare -gt __spawnkeep_marked=1' "$__spawnkeep_names"
    # For a reference, that has marked its target.
    [[ ${FUNCNAME-} ]] && ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 403)) &&
      \builtin eval "for __spawnkeep_name in $__spawnkeep_names"'; do
        [[ ! -R $__spawnkeep_name ]] || \builtin declare -gnt "$__spawnkeep_name"
      done'

    \builtin printf '\0after\0'
    @OPTIONS@
    \builtin declare -f
    \builtin printf '\0'
    @SNAPSHOT@
    \builtin printf '\0'
    \builtin alias -p
    \builtin printf '\0'
    \builtin umask
    \builtin printf '\0'

    # The global variables that local ones hide. An `unset` in a deeper function takes one layer away.
    [[ ${FUNCNAME-} ]] && ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 404)) && (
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
    \builtin printf '\0%s' "${DIRSTACK[@]}" end ''
  } @TO_REPORT@
} || ((1))
