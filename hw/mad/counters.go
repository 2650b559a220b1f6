package mad

// A CounterField places a counter in the data of a performance attribute.
type CounterField struct {
	// Name is as perfquery prints it.
	Name string
	// Offset and Width are in bits.
	Offset, Width uint
}

// PortCounters returns the fields of that attribute. The index of each is its bit in CounterSelect,
// with CounterSelect2 above that.
func PortCounters() []CounterField {
	return []CounterField{
		{"SymbolErrorCounter", 32, 16}, {"LinkErrorRecoveryCounter", 48, 8}, {"LinkDownedCounter", 56, 8},
		{"PortRcvErrors", 64, 16}, {"PortRcvRemotePhysicalErrors", 80, 16}, {"PortRcvSwitchRelayErrors", 96, 16},
		{"PortXmitDiscards", 112, 16}, {"PortXmitConstraintErrors", 128, 8}, {"PortRcvConstraintErrors", 136, 8},
		{"LocalLinkIntegrityErrors", 152, 4}, {"ExcessiveBufferOverrunErrors", 156, 4}, {"VL15Dropped", 176, 16},
		{"PortXmitData", 192, 32}, {"PortRcvData", 224, 32}, {"PortXmitPkts", 256, 32}, {"PortRcvPkts", 288, 32},
		{"PortXmitWait", 320, 32}, {"QP1Dropped", 160, 16},
	}
}

// Max is where the counter stops.
func (c CounterField) Max() uint64 { return 1<<c.Width - 1 }

// Get reads the counter. Like Put, it needs the whole data part of a MAD, not only the attribute's fields.
func (c CounterField) Get(data []byte) uint64 {
	return be.Uint64(data[c.Offset/8:]) >> c.shift() & c.Max()
}

// Put writes the counter into an attribute's data.
func (c CounterField) Put(data []byte, value uint64) {
	word := data[c.Offset/8:]
	be.PutUint64(word, be.Uint64(word)&^(c.Max()<<c.shift())|min(value, c.Max())<<c.shift())
}

func (c CounterField) shift() uint { return 64 - c.Offset%8 - c.Width }
