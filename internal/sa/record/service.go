package record

// A Service is a ServiceRecord.
type Service [176]byte

// Components of a Service.
const (
	ServiceID    Mask = 1 << 0
	ServiceGID   Mask = 1 << 1
	ServicePKey  Mask = 1 << 2
	ServiceLease Mask = 1 << 4
	ServiceKey   Mask = 1 << 5
	ServiceName  Mask = 1 << 6
)

// Forever is the lease of a service that does not expire. Other leases are in seconds.
const Forever = 0xffffffff

// A ServiceIdentity is the ID, GID and P_Key, which together tell one service from another.
type ServiceIdentity [26]byte

func (s *Service) Identity() ServiceIdentity { return ServiceIdentity(s[:]) }
func (s *Service) SetID(v uint64)            { be.PutUint64(s[0:], v) }
func (s *Service) GID() *GID                 { return (*GID)(s[8:]) }
func (s *Service) PKey() uint16              { return be.Uint16(s[24:]) }
func (s *Service) SetPKey(v uint16)          { be.PutUint16(s[24:], v) }
func (s *Service) Lease() uint32             { return be.Uint32(s[28:]) }
func (s *Service) SetLease(v uint32)         { be.PutUint32(s[28:], v) }
func (s *Service) Key() *[16]byte            { return (*[16]byte)(s[32:]) }
func (s *Service) Name() []byte              { return s[48:112] }
