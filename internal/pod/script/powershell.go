package script

import "strings"

// Windows PowerShell reads a file without a byte-order mark in the system's code page.
const powershellOpening = "\ufeff" + `if ($Env:DRONE_NETRC_FILE) {
	[IO.File]::WriteAllText((Join-Path $Env:USERPROFILE '_netrc'), $Env:DRONE_NETRC_FILE + [Environment]::NewLine)
}
Remove-Item Env:DRONE_NETRC_*
$ErrorActionPreference = 'Stop'
`

func powershell(commands []string) string {
	var text strings.Builder
	text.WriteString(powershellOpening)
	for _, command := range commands {
		text.WriteString("Write-Output " + powershellQuote(echoed(command)) + "\n" + command + "\n")
		text.WriteString("if ($LastExitCode) { exit $LastExitCode }\n")
	}
	return text.String()
}

// powershellQuote also doubles the typographic quotes, which end a string as the plain one does.
func powershellQuote(text string) string {
	quotes := strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")
	return "'" + quotes.Replace(text) + "'"
}
