# Reports the state after a script, which may have defined a function or an alias of any name.
# The `||` at the end keeps `set -e` and an ERR trap out of it.

{
  \builtin enable printf declare
  \builtin trap - DEBUG RETURN
  \builtin unset -f declare trap __spawnkeep_return

  # After an `exit` in a function, its local variables are still there. So the global ones are marked
  # with `-t`, which means nothing for a variable.
  [[ ${FUNCNAME-} ]] && ((BASH_VERSINFO * 100 + BASH_VERSINFO[1] >= 402)) &&
    \builtin eval '\builtin declare -gt __spawnkeep_marked=1' '"${!'{{A..Z},{a..z},_}'@}"'

  # The script may have put a file of its own behind the descriptor.
  [[ $__spawnkeep_report != /dev/fd/* || -p $__spawnkeep_report ]] && {
    \builtin printf '\0after\0'
    @SNAPSHOT@
    \builtin printf '\0'
    \builtin declare -f
    \builtin printf '\0'
    \builtin alias -p
    \builtin printf '\0'
    \builtin umask
    \builtin printf '\0%s' "${DIRSTACK[@]}" end ''
  } >>"$__spawnkeep_report"
} || ((1))
