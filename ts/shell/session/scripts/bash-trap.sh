# The body of a function that stands in for `trap`, so that a script's EXIT trap does not replace ours.
# Its own stderr goes nowhere, for the sake of `set -x`. The script's is at descriptor 27.

\builtin local __spawnkeep_action __spawnkeep_signal __spawnkeep_status=0
case $#:${1-} in
  *:--) \builtin shift ;;
  0:* | *:-?*)
    \builtin trap "$@" 2>&27
    \builtin return
    ;;
esac
case $#:${1-} in
  1:* | *:[0-9] | *:[0-9][0-9]) __spawnkeep_action=- ;;
  *) __spawnkeep_action=${1-} && \builtin shift ;;
esac

for __spawnkeep_signal; do
  case $BASH_SUBSHELL:$__spawnkeep_signal:$__spawnkeep_action in
    0:0:- | 0:[Ee][Xx][Ii][Tt]:- | 0:SIGEXIT:-) \builtin trap -- @EXIT_TRAP@ EXIT ;;
    # The state is saved before the script's trap, which may call `exit`, and again after it.
    0:0:* | 0:[Ee][Xx][Ii][Tt]:* | 0:SIGEXIT:*)
      \builtin trap -- @BEFORE_TRAP@"$__spawnkeep_action"@AFTER_TRAP@ EXIT
      ;;
    *)
      case $__spawnkeep_signal in
        # When a function returns, bash puts these back if they were removed. So they do nothing instead.
        [Ee][Rr][Rr] | [Dd][Ee][Bb][Uu][Gg]) \builtin trap -- "${__spawnkeep_action/#-/:}" "$__spawnkeep_signal" ;;
        # This one would run as this function returns, so that moment is used to set it.
        [Rr][Ee][Tt][Uu][Rr][Nn])
          \builtin printf -v __spawnkeep_signal '\\builtin trap -- %q RETURN' "${__spawnkeep_action#-}"
          \builtin trap -- "$__spawnkeep_signal" RETURN
          ;;
        *) \builtin trap -- "$__spawnkeep_action" "$__spawnkeep_signal" 2>&27 || __spawnkeep_status=1 ;;
      esac
      ;;
  esac
done
((__spawnkeep_status == 0))
