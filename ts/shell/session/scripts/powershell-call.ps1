# Runs one call. The lines before this set $SpawnkeepCall, in which every text is base64.

$SpawnkeepCall.Session = $ExecutionContext.SessionState
$SpawnkeepCall.Decode = { [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($args[0])) }

# Adds a snapshot to the report. It uses no command, since the script may have redefined any of them.
$SpawnkeepCall.Snapshot = {
  $fields = [Collections.Generic.List[string]]@('', $args[0], $SpawnkeepCall.Session.Path.CurrentFileSystemLocation.ProviderPath)
  foreach ($entry in [Environment]::GetEnvironmentVariables().GetEnumerator()) { $fields.Add("$($entry.Key)=$($entry.Value)") }
  $bytes = [Text.Encoding]::UTF8.GetBytes(($fields + 'end', '') -join [char]0)
  $stream = [IO.FileStream]::new((& $SpawnkeepCall.Decode $SpawnkeepCall.Report), 'Open', 'Write', 'ReadWrite')
  if ($stream.CanSeek) { $null = $stream.Seek(0, 'End') }
  $stream.Write($bytes, 0, $bytes.Length)
  $stream.Dispose()
}

& {
  $isInPlace = $SpawnkeepCall.Directories.Count -eq 0
  foreach ($directory in $SpawnkeepCall.Directories) {
    try {
      $null = $SpawnkeepCall.Session.Path.SetLocation([WildcardPattern]::Escape((& $SpawnkeepCall.Decode $directory)))
      $isInPlace = $true
      # .NET's own functions start from the directory of the process, which PowerShell does not move.
      try { [Environment]::CurrentDirectory = $SpawnkeepCall.Session.Path.CurrentFileSystemLocation.ProviderPath } catch {}
      break
    } catch {}
  }
  if (-not $isInPlace) {
    [Console]::Error.WriteLine((& $SpawnkeepCall.Decode $SpawnkeepCall.CannotEnter))
    exit 126
  }
  # An entry without `=` removes its variable.
  foreach ($entry in $SpawnkeepCall.Variables) {
    $parts = (& $SpawnkeepCall.Decode $entry) -split '=', 2
    if ($parts.Count -eq 2) { [Environment]::SetEnvironmentVariable($parts[0], $parts[1]) }
    else { [Environment]::SetEnvironmentVariable($parts[0], [NullString]::Value) }
  }
}
try { [Console]::OutputEncoding = $OutputEncoding = [Text.UTF8Encoding]::new() } catch {}
$Error.Clear()

if ($SpawnkeepCall.Report) {
  & $SpawnkeepCall.Snapshot before
  # In a `try` with a `finally`, the script would stop at errors after which it normally goes on.
  $null = $ExecutionContext.Events.SubscribeEvent($null, $null, 'PowerShell.Exiting', $null, { & $global:SpawnkeepCall.Snapshot after }, $true, $false)
}

try {
  $SpawnkeepCall.Block = [scriptblock]::Create((& $SpawnkeepCall.Decode $SpawnkeepCall.Script))
} catch {
  [Console]::Error.WriteLine($_.Exception.InnerException.Message)
  exit 1
}
# Only a line of the script itself can see whether its last command failed.
try { $SpawnkeepCall.Block = [scriptblock]::Create("$($SpawnkeepCall.Block)`n`n`$SpawnkeepCall.Failed = -not `$?") } catch {}

# With Out-Default, a table is printed before the exit.
. $SpawnkeepCall.Block | Microsoft.PowerShell.Core\Out-Default
if (-not $SpawnkeepCall.Failed) { exit 0 }
exit $(if ($SpawnkeepCall.Session.PSVariable.GetValue('LASTEXITCODE')) { $LASTEXITCODE } else { 1 })
