# Reads the files of an interactive login shell.

[ ! -r /etc/profile ] || . /etc/profile
[ ! -r "${HOME-}/.profile" ] || . "$HOME/.profile"
[ ! -r "${ENV-}" ] || . "$ENV"
