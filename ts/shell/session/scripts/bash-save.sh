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

    \builtin printf '\0after\0'
    [[ ! ${FUNCNAME-} ]] || \builtin eval "$__spawnkeep_globals"
    \builtin printf '\0'
    @OPTIONS@
    \builtin declare -f
    \builtin printf '\0'
    @SNAPSHOT@
    \builtin printf '\0'
    \builtin alias -p
    \builtin printf '\0'
    \builtin umask
    \builtin printf '\0%s' "${DIRSTACK[@]}" end ''
  } @TO_REPORT@
} || ((1))
