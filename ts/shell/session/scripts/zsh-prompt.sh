# Runs the prompt hooks once. As at a prompt, an error in one does not keep the others from running.

for __spawnkeep_hook in precmd "${precmd_functions[@]}"; do
  ((${+functions[$__spawnkeep_hook]} == 0)) || \builtin eval '"$__spawnkeep_hook"'
done

() {
  \builtin emulate -L zsh
  # Some are also set to run at each `cd`, where they would load again what the scrub has dropped.
  ((${+chpwd_functions} == 0)) || chpwd_functions=(${chpwd_functions:|precmd_functions})
  \builtin unset -m 'PS[12]' 'PROMPT(|2)' prompt 'RP(S|ROMPT)*' '(precmd|preexec|periodic|zshaddhistory)_functions'
  \builtin unfunction -m precmd preexec periodic zshexit
  zshexit_functions=(__spawnkeep_save)
}
