// Where tools keep their things. Each entry is a word of the survey's script, in which `$home`, `$config`,
// `$data`, `$state`, `$cache`, `$cargo`, `$gradle`, `$pnpm` and `$gopath` are the user's folders.

import type { Format } from './settings.ts'

const words = (text: string): string[] => text.trim().split(/\s+/)
const under = (folder: string, names: string): string[] => words(names).map((name) => `${folder}/${name}`)

/** Installed programs, and what chooses between their versions. They can be read. */
export const TOOLCHAINS = [
  ...under(
    '$home',
    '.nvm .volta .fnm .nodenv .bun/bin .bun/install/global .deno/bin .yarn/bin .asdf .tool-versions',
  ),
  ...under(
    '$home',
    '.pyenv .rbenv .rvm .rustup .sdkman .jdks .ghcup .opam .dotnet/tools .nix-profile .linuxbrew',
  ),
  ...under(
    '$home',
    '.local/bin .local/lib .nvmrc .node-version .python-version .conda/envs .conda/environments.txt',
  ),
  ...under(
    '$home',
    'miniconda miniconda3 anaconda3 miniforge3 mambaforge micromamba .pixi/bin .pixi/envs .terminfo',
  ),
  ...under('$data', 'mise uv/python uv/tools pipx fnm virtualenvs pypoetry direnv mamba gem/ruby'),
  ...words('$state/mise $config/nvm $config/direnv/lib $config/direnv/direnvrc $home/.local/pipx $pnpm'),
  ...words('$cargo/bin $cargo/env $gopath/bin $JAVA_HOME $GOROOT $NVM_DIR $FNM_DIR $VOLTA_HOME $RUSTUP_HOME'),
  ...words(
    '$PYENV_ROOT $ASDF_DATA_DIR $MISE_DATA_DIR $CONDA_PREFIX $MAMBA_ROOT_PREFIX $VIRTUAL_ENV $ANDROID_HOME',
  ),
  ...words('$SSL_CERT_FILE $NODE_EXTRA_CA_CERTS $REQUESTS_CA_BUNDLE $CURL_CA_BUNDLE'),
  ...under('/run', 'current-system booted-system opengl-driver wrappers'),
]

/** Folders in which any tool may write, and which hold too much to show. They look empty. */
export const SCRATCH = words('$cache $gradle')

/** What package managers have downloaded. Changes to them are the tree's own. */
export const CACHES = [
  ...under(
    '$home',
    '.npm .yarn/berry .bun/install/cache .m2/repository .m2/wrapper .nuget/packages .conda/pkgs',
  ),
  ...words('$pnpm/store $pnpm/.tools $state/pnpm $cargo/registry $cargo/git $gopath/pkg'),
  ...under('$gradle', 'caches wrapper jdks'),
  ...under(
    '$cache',
    'node node-gyp pnpm yarn deno typescript ms-playwright puppeteer Cypress electron prisma',
  ),
  ...under(
    '$cache',
    'pip uv pypoetry pre-commit go-build golangci-lint sccache ccache zig mise composer coursier',
  ),
  ...words('$npm_config_cache $NPM_CONFIG_CACHE $YARN_CACHE_FOLDER $COREPACK_HOME $PLAYWRIGHT_BROWSERS_PATH'),
  ...words('$PIP_CACHE_DIR $UV_CACHE_DIR $GOCACHE $GOMODCACHE $BUN_INSTALL_CACHE_DIR'),
]

/** The settings of package managers, which are shown without their credentials. */
export const SETTINGS: Record<Format, string[]> = {
  ini: [
    ...words('$home/.npmrc $npm_config_userconfig $NPM_CONFIG_USERCONFIG $config/pnpm/rc $config/go/env'),
    ...words('$config/pip/pip.conf $home/.pip/pip.conf $PIP_CONFIG_FILE'),
  ],
  toml: [
    ...words('$cargo/config.toml $cargo/config $home/.bunfig.toml $config/.bunfig.toml'),
    ...under('$config', 'uv/uv.toml pypoetry/config.toml mise/config.toml direnv/direnv.toml'),
  ],
  yaml: words('$home/.yarnrc.yml $config/pnpm/config.yaml $home/.condarc $home/.mambarc $home/.gemrc'),
  yarn: ['$home/.yarnrc'],
  gradle: ['$gradle/gradle.properties'],
  maven: ['$home/.m2/settings.xml'],
}

/** These stay hidden where the home folder is not, as when it is the workspace. */
export const CREDENTIALS = [
  ...under(
    '$home',
    '.ssh .gnupg .netrc .git-credentials .password-store .pgpass .vault-token .aws .azure .kube',
  ),
  ...under('$home', '.docker .terraform.d/credentials.tfrc.json .npmrc .pypirc .gem/credentials'),
  ...under('$home', '.claude/.credentials.json .codex/auth.json'),
  ...under('$config', 'gcloud gh glab-cli git/credentials op rclone'),
  ...words('$data/keyrings $cargo/credentials $cargo/credentials.toml $cache/huggingface/token'),
]

/** Neither these nor the folders above them are shown because a variable such as `PATH` names them. */
export const PERSONAL = [
  ...under('$home', 'Documents Desktop Downloads .mozilla .claude .codex .gemini .m2 snap'),
  ...words('$config $data $state $cache'),
]

/** The names of a workspace's secrets. */
export const SECRETS = words('.env .env.* .envrc .dev.vars')

/** The files among those that hold none. */
export const EXAMPLES = words('example sample template tmpl dist').flatMap((kind) => [
  `.env.${kind}`,
  `.env.*.${kind}`,
])

export const START_UP_FILES = words(`
  .profile .bashrc .bash_profile .bash_login .bash_logout .bash_aliases .zshenv .zprofile .zshrc .zlogin .zlogout`)

/** What git, an editor, an agent or a shell runs or obeys without being asked to. */
export const RUNS_UNASKED = [
  ...words('.git .gitmodules .gitconfig .githooks .husky .mcp.json .config/fish .config/git'),
  ...words('.vscode .idea .zed .devcontainer .exrc .nvim.lua .nvimrc .vimrc .dir-locals.el'),
  ...words('.claude .codex .cursor .gemini .windsurf .continue .opencode .kiro .roo .aider.conf.yml'),
  ...START_UP_FILES,
]
