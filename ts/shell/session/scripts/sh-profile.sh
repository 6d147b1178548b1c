# Reads the user's files of an interactive login shell.

[ ! -r "${HOME-}/.profile" ] || . "$HOME/.profile"
[ ! -r "${ENV-}" ] || . "$ENV"
