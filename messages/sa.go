package messages

// Administer tells the SA's actor that there may be Reports to send or alias GUIDs to write.
type Administer struct{}
