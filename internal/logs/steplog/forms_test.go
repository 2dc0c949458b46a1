package steplog

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const jsonSecret = `{
  "env": "production",
  "name": "build robot",
  "nested": {
    "token": "tok-0123456789abcdef",
    "password": "hunter2",
    "pem": "first line of it\nsecond line of it\n"
  },
  "list": [
    "an-entry-of-the-list"
  ]
}`

func TestEncodedFormsAreHidden(t *testing.T) {
	const password = `p@ss w/rd+"<é>!`
	for name, c := range map[string]struct{ secret, text, want string }{
		"base64 of printf":      {"hunter22", "<aHVudGVyMjI=>", "<******>"},
		"base64 of echo":        {"hunter22", "<aHVudGVyMjIK>", "<******>"},
		"basic authentication":  {"hunter22", "Basic bWU6aHVudGVyMjI=", "Basic bWU6******"},
		"base64 for URLs":       {"???>>>???", "Pz8_Pj4-Pz8_", "******"},
		"a form":                {password, "p%40ss+w%2Frd%2B%22%3C%C3%A9%3E%21", "******"},
		"curl":                  {password, "p%40ss%20w%2Frd%2B%22%3C%C3%A9%3E%21", "******"},
		"Python":                {password, "p%40ss%20w/rd%2B%22%3C%C3%A9%3E%21", "******"},
		"JavaScript":            {password, "p%40ss%20w%2Frd%2B%22%3C%C3%A9%3E!", "******"},
		"a JSON string":         {password, `"p@ss w/rd+\"<é>!" "p@ss w/rd+\"\u003cé\u003e!"`, `"******" "******"`},
		"indented JSON":         {jsonSecret, jsonSecret, strings.Repeat("******\n", 11) + "******"},
		"JSON on one line":      {jsonSecret, strings.Join(strings.Fields(jsonSecret), " "), "******"},
		"JSON without blanks":   {jsonSecret, strings.Join(strings.Fields(jsonSecret), ""), "******"},
		"compact JSON":          {"{\n \"a\": \"b c\"\n}", `<{"a":"b c"}>`, "<******>"},
		"values in JSON":        {jsonSecret, "tok-0123456789abcdef hunter2 an-entry-of-the-list <second line of it>", "****** ****** ****** <******>"},
		"a value in base64":     {jsonSecret, "aHVudGVyMg==", "******"},
		"short values in JSON":  {jsonSecret, "production, by build robot", "production, by build robot"},
		"other JSON":            {jsonSecret, `{"a":{"b":1},"c":[2]}` + "\n  },\n  ]", `{"a":{"b":1},"c":[2]}` + "\n  },\n  ]"},
		"only punctuation":      {"!@#$%^", "<!@#$%^>", "<******>"},
		"too short to be found": {"12", "MTI= 12", "MTI= ******"},
	} {
		t.Run(name, func(t *testing.T) {
			same(t, NewMasker([]string{c.secret}).Hide(c.text), c.want)
			same(t, run(c.text, 3, c.secret).text(), c.want+"\n")
		})
	}
}

func randomText(random *rand.Rand, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = byte('!' + random.IntN(94))
	}
	return string(text)
}

func TestBase64IsHiddenAtAnyOffsetAndAcrossWrappedLines(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 500 {
		before, secret, after := random.IntN(120), randomText(random, 6+random.IntN(200)), random.IntN(120)
		encoded := base64.StdEncoding.EncodeToString([]byte(randomText(random, before) + secret + randomText(random, after)))
		width, end := []int{60, 64, 76, 1000}[random.IntN(4)], []string{"\n", "\r\n"}[random.IntN(2)]
		var text strings.Builder
		for line := range slices.Chunk([]byte(encoded), width) {
			text.WriteString(string(line) + end)
		}
		got := run(text.String(), 1+random.IntN(100), secret).text()
		// What remains is the text around the secret, with the characters that both share.
		shown := strings.NewReplacer("\r", "", "\n", "").Replace(got)
		first, last := strings.Index(shown, mask), strings.LastIndex(shown, mask)+len(mask)
		if first < 0 || strings.Trim(shown[first:last], "*") != "" ||
			!strings.HasPrefix(encoded[:(before*8+5)/6], shown[:first]) || first < before*8/6 ||
			!strings.HasSuffix(encoded[(before+len(secret))*8/6:], shown[last:]) || len(shown)-last < after*8/6-3 {
			t.Fatalf("%d bytes at %d of\n%s\nbecame\n%s", len(secret), before, &text, got)
		}
		same(t, fmt.Sprint(strings.Count(got, "\n")), fmt.Sprint(strings.Count(text.String(), "\n")))
	}
}

func TestLargeSecretsGetFewerFormsAndLeaveOthersTheirs(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	largest := randomText(random, 128<<10) // of those that a variable can hold
	secrets := []string{randomText(random, 2<<20), largest, "hunter22"}
	found := patterns(secrets)
	if size, plain := len(strings.Join(found, "")), len(strings.Join(secrets, "")); size > plain+encodedBudget {
		t.Errorf("the patterns have %d bytes, for secrets of %d", size, plain)
	}
	for _, want := range slices.Concat(secrets, asBase64(base64.StdEncoding)(largest), asBase64(base64.StdEncoding)("hunter22")) {
		if !slices.Contains(found, want) {
			t.Errorf("a pattern of %d bytes is missing", len(want))
		}
	}
}

func BenchmarkNewMasker(b *testing.B) {
	for _, size := range []int{40, 4 << 10, 128 << 10, 1 << 20} {
		secrets := []string{randomText(rand.New(rand.NewPCG(7, 8)), size)}
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				NewMasker(secrets)
			}
		})
	}
}
