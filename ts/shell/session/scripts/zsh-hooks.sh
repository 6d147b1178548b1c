# The functions that report a call's state. They are parsed before any alias is defined.

# Prints the start of a snapshot: the directory, the options, the modules, the names that are local to
# some function, and the variables.
__spawnkeep_snapshot() {
  builtin print -rn -- $'\0'"$1"$'\0'
  builtin pwd -L
  builtin print -n '\0'
  builtin setopt
  builtin emulate -LR zsh
  # `typeset` would leave out the value of a variable that was declared with -H.
  builtin set -- ${(k)parameters[(R)*-hideval(|-unique)]}
  (($# == 0)) || builtin typeset -g +H -- $@
  builtin print -n '\0'
  builtin zmodload -L
  builtin print -rn -- $'\0'${(k)parameters[(R)*-local*]} $'\0'
  builtin typeset -p
}

__spawnkeep_save() {
  {
    ((ZSH_SUBSHELL == 0)) && [[ @IS_OPEN@ ]] && {
      \unhash -f builtin
      builtin unfunction trap
      __spawnkeep_snapshot after
      builtin emulate -LR zsh
      [[ $functions[kill] != *__spawnkeep_script* ]] || builtin unfunction kill
      builtin print -n '\0'
      builtin functions -- __spawnkeep_none ${(k)functions:#(__spawnkeep_*|TRAP[A-Z]*|zshexit)}
      builtin print -n '\0'
      builtin alias -L
      builtin alias -sL
      builtin hash -dL
      builtin print -n '\0'
      builtin umask
      builtin print -rN -- '' "${dirstack[@]}" end
    } >&@REPORT_FD@ || ((1))
  } 2>/dev/null
}

# This hook runs after the script's own EXIT trap.
zshexit_functions=(__spawnkeep_save)

# A failure under `set -e` skips that hook, but runs the ERR trap.
__spawnkeep_on_error() {
  [[ ! -o errexit ]] || __spawnkeep_save
  builtin return $1
}
builtin trap @ERR_TRAP@ ZERR

# A script's own ERR trap must not replace ours. The work is done by this function's EXIT trap, which runs
# in the caller, so that every trap is set where the script meant it to be.
trap() {
  builtin emulate -L zsh
  builtin local action= then=
  if ((ZSH_SUBSHELL == 0 && ${@[(I)(|SIG)(|Z)ERR]} > 0)); then
    [[ $1 != -- ]] || builtin shift
    (($# == 1)) || [[ $1 == - ]] || action=$1
    action=@ERR_TRAP@"; $action"$'\n\n'@ERR_TRAP@
    then="; \\builtin trap -- ${(q)action} ZERR"
  fi
  builtin trap "\\builtin trap ${(j: :)${(q)@}}$then" EXIT
} 2>/dev/null
