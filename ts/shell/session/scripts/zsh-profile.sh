# Reads the files of an interactive login shell. zsh has already read the system's `zshenv`.

[[ -d /etc/zsh ]] && __spawnkeep_etc=/etc/zsh || __spawnkeep_etc=/etc
for __spawnkeep_file in zshenv zprofile zshrc zlogin; do
  [[ $__spawnkeep_file == zshenv || ! -r $__spawnkeep_etc/$__spawnkeep_file ]] || source "$__spawnkeep_etc/$__spawnkeep_file"
  [[ ! -r ${ZDOTDIR:-$HOME}/.$__spawnkeep_file ]] || source "${ZDOTDIR:-$HOME}/.$__spawnkeep_file"
done

# Completions would only slow every call down.
() {
  emulate -L zsh
  unset -m HISTFILE '_(|post|pat|postpat|last)comp(|s|autos)' '_comp_*' _services 'comp(pre|post)funcs'
  unfunction -m zshexit 'comp(audit|def|dump|init|install)'
  # compinit leaves a stub for each of its many functions.
  unfunction ${(M)${(k)functions[(R)builtin autoload *]}:#_*}
  zshexit_functions=(__spawnkeep_save)
}
