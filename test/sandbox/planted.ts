/** Files in a home that hold secrets, and that no list of usual credentials had. */
// biome-ignore format: a table
export const PLANTED = Object.fromEntries([
  "code/other/.env", "code/other/prod.tfvars", "code/other/.git/config", "Downloads/server.pem", "Documents/passwords.txt",
  "Desktop/service-account.json", ".bashrc", ".zshrc", ".zshenv", ".profile", ".config/fish/config.fish",
  ".local/share/fish/fish_history", ".psql_history", ".mysql_history", ".python_history", ".node_repl_history",
  ".config/stripe/config.toml", ".config/configstore/firebase-tools.json", ".dbt/profiles.yml", ".databrickscfg",
  ".snowflake/connections.toml", ".sentryclirc", ".kaggle/kaggle.json", ".config/ngrok/ngrok.yml", ".supabase/access-token",
  "Library/Application Support/Slack/Cookies",
].map((file) => [file, "# planted-secret\n"]));
