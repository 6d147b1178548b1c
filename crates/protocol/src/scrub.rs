//! Tells the variables that hold a credential from those that hold a setting.

/// A word that holds one of these names a secret, however it is joined to others.
const STEMS: [&str; 6] = ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];

/// What follows `KEY` in the words that begin with it and name a secret. Others, such as `KEYCLOAK`, do not.
const AFTER_KEY: &str = "B BASE BYTES CONTENT CONTENTS DATA FILE FILES HEX ID JSON MATERIAL PAIR PASS PEM PHRASE \
                         S SEED SET STORE STRING TAB TEXT VALUE";

/// Words that hold a stem, `KEY` or `PASS` by accident.
const ACCIDENTS: &str = "SECRETAR TOKENIZ TOKENIS DONKEY HOCKEY HOTKEY JOCKEY MICKEY MONKEY SMOKEY TURKEY TURNKEY \
                         VALKEY WHISKEY ASKPASS BYPASS COMPASS GOPASS MULTIPASS OVERPASS SURPASS OLDPWD";

/// A name that ends in one of these and has a number for its value is a setting, such as `TOKEN_TTL`.
const QUANTITIES: &str = "AGE BITS BUDGET COUNT DAYS EXPIRATION EXPIRY HOURS INTERVAL LEN LENGTH LIFETIME LIMIT MAX \
                          MIN MINUTES MS PORT ROUNDS SECONDS SIZE TIMEOUT TTL";

/// With one of these, a number of `TOKENS` is the length of a model's text.
const OF_TOKENS: &str = "BUDGET COMPLETION CONTEXT INPUT MAX MIN NUM OUTPUT PER PROMPT THINKING TOTAL";

/// How the keys of well-known services begin, whatever their variable is called.
const KEY_PREFIXES: [&str; 11] = [
    "sk-ant-",
    "sk-proj-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
];

/// Whether the scrub drops this variable.
pub fn is_credential(name: &str, value: &[u8]) -> bool {
    let name = with_word_breaks(name);
    let words: Vec<&str> =
        name.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    match words[..] {
        // These hold the names of settings, and git fails outright if one is missing.
        ["GIT", "CONFIG", "KEY"] if name.ends_with(|last: char| last.is_ascii_digit()) => has_password(value),
        _ if words.iter().any(|word| names_a_secret(word)) => !is_quantity(&words, value),
        // Without its proxy a command could reach nothing.
        [.., "PROXY"] => false,
        _ => (hints_at_a_secret(&words) && !is_switch(value)) || has_password(value) || is_known_key(value),
    }
}

fn is_known_key(value: &[u8]) -> bool {
    KEY_PREFIXES
        .iter()
        .any(|prefix| value.strip_prefix(prefix.as_bytes()).is_some_and(|rest| !rest.is_empty()))
}

/// In upper case, with a break where `camelCase` has one.
fn with_word_breaks(name: &str) -> String {
    let (mut broken, mut follows_lower) = (String::with_capacity(name.len()), false);
    for letter in name.chars() {
        broken.extend((follows_lower && letter.is_ascii_uppercase()).then_some('_'));
        broken.push(letter.to_ascii_uppercase());
        follows_lower = letter.is_ascii_lowercase();
    }
    // A break must not take a stem apart, as in `PassWord`.
    if broken.contains("PASS_") {
        broken.replace("PASS_WORD", "PASSWORD").replace("PASS_PHRASE", "PASSPHRASE")
    } else {
        broken
    }
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn without_accidents(word: &str) -> String {
    ACCIDENTS.split(' ').fold(word.to_owned(), |rest, accident| rest.replace(accident, "_"))
}

fn names_a_secret(word: &str) -> bool {
    let has_stem = |word: &str| {
        STEMS.iter().any(|stem| word.len() >= stem.len() && word.contains(stem))
            || word
                .strip_prefix("KEY")
                .map_or_else(|| word.contains("KEY"), |rest| rest.is_empty() || is_in(AFTER_KEY, rest))
    };
    // Every name of every launch comes here, and nearly none gets past the first test.
    has_stem(word) && has_stem(&without_accidents(word))
}

/// The short words, which name a secret only in some places.
fn hints_at_a_secret(words: &[&str]) -> bool {
    let is_password = |(index, word): (usize, &&str)| match *word {
        "PAT" | "CREDS" | "PASSCODE" | "PSK" | "MNEMONIC" => true,
        "PASS" => index > 0 || words.len() == 1,
        "PWD" | "PW" => index > 0,
        _ => {
            let is_compound = |word: &str| word.ends_with("PASS") || word.ends_with("PWD");
            is_compound(word) && is_compound(&without_accidents(word))
        }
    };
    matches!(
        words,
        [.., "AUTH" | "AUTHORIZATION" | "BEARER" | "DSN" | "JWT" | "WEBHOOK"]
            | [.., "AUTH", "CONFIG" | "HEADER"]
            | [.., "WEBHOOK", "URL" | "URI"]
    ) || words.iter().enumerate().any(is_password)
}

fn is_quantity(words: &[&str], value: &[u8]) -> bool {
    let is_number = (1..=10).contains(&value.len()) && value.iter().all(u8::is_ascii_digit);
    is_number
        && (words.last().is_some_and(|last| is_in(QUANTITIES, last))
            || (words.contains(&"TOKENS") && words.iter().any(|word| is_in(OF_TOKENS, word))))
}

fn is_switch(value: &[u8]) -> bool {
    "0 1 true false yes no on off none".split(' ').any(|word| word.as_bytes().eq_ignore_ascii_case(value))
}

/// Whether it holds `scheme://user:password@`, or the password of a connection string.
fn has_password(value: &[u8]) -> bool {
    let in_url = memchr::memmem::find_iter(value, "://").any(|start| {
        let mut authority =
            value[start + 3..].split(|byte| b"/ \n".contains(byte)).next().unwrap_or_default();
        authority = &authority[..memchr::memrchr(b'@', authority).unwrap_or(0)];
        memchr::memchr(b':', authority).is_some_and(|colon| colon + 1 < authority.len())
    });
    in_url
        || memchr::memchr_iter(b'=', value).any(|at| {
            let is_key = |key: &str| {
                let Some((before, found)) =
                    at.checked_sub(key.len()).map(|start| value[..at].split_at(start))
                else {
                    return false;
                };
                found.eq_ignore_ascii_case(key.as_bytes())
                    && before.last().is_none_or(|byte| b";?& ".contains(byte))
            };
            ["password", "accountkey"].into_iter().any(is_key)
                && value.get(at + 1).is_some_and(|byte| !b";& ".contains(byte))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrongly_judged(entries: &str, is_secret: bool) -> Vec<&str> {
        let is_wrong = |entry: &&str| {
            let (name, value) = entry.split_once('=').unwrap_or((entry, "dummy"));
            is_credential(name, value.as_bytes()) != is_secret
        };
        entries.split_whitespace().filter(is_wrong).collect()
    }

    #[test]
    fn secrets_are_known_by_their_names() {
        let names = "OPENAI_API_KEY APIKEY APIKEYS APIKEYPROD KEY2 sshPrivateKey PGPASSWORD PassWord GH_TOKEN GHTOKEN \
                     npm_config_//host/:_authToken npm_config__auth KEYRING_PASSWORD GIT_CONFIG_KEY_X CLIENTSECRET \
                     ANDROID_KEYSTORE_BASE64 GOOGLE_KEYFILE_JSON KEYCLOAK_ADMIN_PW DB_PASS DB_PASS_PROD dbPass SSHPASS \
                     GITHUB_PAT MYSQL_PWD REDISCLI_AUTH DOCKER_AUTH_CONFIG SENTRY_DSN SLACK_WEBHOOK_URL MONKEY_KEY \
                     DB_PASSWORD=123456 API_TOKEN=1 API_TOKENS=123456 MAX_PASSWORD=1234 MAX_TOKENS TOKEN_PROXY";
        assert_eq!(wrongly_judged(names, true), [""; 0]);
    }

    #[test]
    fn a_password_or_a_known_key_is_found_in_any_value() {
        let entries = "DATABASE_URL=postgres://u:p@h/db A=redis://:p@h B=https://h,amqp://u:p%40@h GOPROXY=https://u:p@h \
                       C=jdbc:x://h/db?user=u&password=p D=Server=h;Password=p; GIT_CONFIG_KEY_0=url.https://u:p@h/.insteadOf \
                       STRIPE_SK=sk_test_dummy GH=ghp_dummy";
        assert_eq!(wrongly_judged(entries, true), [""; 0]);
    }

    #[test]
    fn settings_are_kept() {
        let entries = "PATH PWD OLDPWD GIT_CONFIG_KEY_12 TOKENIZERS_PARALLELISM PYTHON_KEYRING_BACKEND KEYCLOAK_URL \
                       KEYTIMEOUT XKB_KEYMAP MONKEY_PATCH VALKEY_HOST COMPASS_DIR GIT_ASKPASS XAUTHORITY GIT_AUTHOR_NAME \
                       SSH_AUTH_SOCK AUTH_URL PASS_THROUGH USE_AUTH=true MAX_TOKENS=4096 MAX_THINKING_TOKENS=1024 \
                       TOKEN_TTL=3600 PASSWORD_MIN_LENGTH=8 https_proxy=http://u:p@h npm_config_proxy=http://u:p@h \
                       A=https://h:8080/u:p@x B=ssh://git@h:22/x C=postgres://u:@h D=Password=;";
        assert_eq!(wrongly_judged(entries, false), [""; 0]);
    }
}
