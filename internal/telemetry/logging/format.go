package logging

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"go.uber.org/zap/zapcore"

	"github.com/weft-sm/weft/internal/text/plain"
)

// A format is a log_format. A body is an entry without its time, level and prefix, so that repeats are equal.
type format interface {
	encoder() zapcore.Encoder
	// escape makes what the encoder wrote a body, which is one printable line.
	escape(encoded string) string
	note(message string) (body string)
	// counted marks the last of some bodies that were held back.
	counted(body string, count int, varied bool) string
	line(level zapcore.Level, prefix, body string) string
}

type textFormat struct{}

func (textFormat) encoder() zapcore.Encoder {
	return zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		MessageKey: "message", ConsoleSeparator: " ", SkipLineEnding: true,
		EncodeDuration: zapcore.StringDurationEncoder, EncodeTime: zapcore.ISO8601TimeEncoder,
	})
}

func (textFormat) escape(encoded string) string { return plain.Text(encoded) }
func (textFormat) note(message string) string   { return message }

func (textFormat) counted(body string, count int, varied bool) string {
	if varied {
		return fmt.Sprintf("%s [the last of %d more lines like this]", body, count)
	}
	return fmt.Sprintf("%s [repeated %d more times]", body, count)
}

func (textFormat) line(level zapcore.Level, prefix, body string) string {
	if prefix != "" {
		body = prefix + ": " + body
	}
	return fmt.Sprintf("%s %-5s %s\n", time.Now().Format("2006-01-02 15:04:05.000"), level.CapitalString(), body)
}

// In jsonFormat a body is the members of an object, without its braces.
type jsonFormat struct{}

func (jsonFormat) encoder() zapcore.Encoder {
	return zapcore.NewJSONEncoder(zapcore.EncoderConfig{
		MessageKey: "message", NameKey: "event", SkipLineEnding: true,
		EncodeDuration: zapcore.SecondsDurationEncoder, EncodeTime: zapcore.RFC3339NanoTimeEncoder,
	})
}

// JSON allows characters that a terminal would obey.
func (jsonFormat) escape(encoded string) string {
	var b strings.Builder
	for _, r := range encoded[1 : len(encoded)-1] {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

func member(name, text string) string {
	quoted, _ := json.Marshal(text) // any text can be
	return fmt.Sprintf("%q:%s", name, quoted)
}

func (jsonFormat) note(message string) string { return member("message", message) }

func (jsonFormat) counted(body string, count int, varied bool) string {
	return fmt.Sprintf(`%s,"repeats":%d,"varied":%t`, body, count, varied)
}

func (jsonFormat) line(level zapcore.Level, prefix, body string) string {
	if prefix != "" {
		body = member("prefix", prefix) + "," + body
	}
	return fmt.Sprintf(`{"time":%q,"level":%q,%s}`+"\n", time.Now().Format("2006-01-02T15:04:05.000Z07:00"), level, body)
}
