#include "go_asm.h"
#include "textflag.h"

// OFFER lowers the keys of eight columns to what an arc offers. Y2 holds its key and Y3 its limit.
#define OFFER(half, keys) \
	VMOVDQU  half(R10)(AX*1), Y4;     \
	VPCMPGTD Y3, Y4, Y5;              \
	VPSLLD   $8, Y4, Y4;              \
	VPADDD   half(R12)(DX*1), Y2, Y6; \
	VPADDD   Y6, Y4, Y4;              \
	VPOR     Y5, Y4, Y4;              \
	VPMINUD  Y4, keys, keys

// SETTLE stores the labels of eight columns, leaves their exits in keys, and the bits that changed in differ.
#define SETTLE(half, keys, differ) \
	VMOVDQU  half(R10)(AX*1), differ; \
	VPSLLD   $8, differ, Y4;          \
	VPCMPEQD Y11, Y4, Y4;             \
	VPANDN   keys, Y4, keys;          \
	VPSRLD   $8, keys, Y4;            \
	VPMINUD  Y13, Y4, Y4;             \
	VPCMPEQD Y13, Y4, Y5;             \
	VPOR     Y5, keys, keys;          \
	VPSLLD   $24, keys, keys;         \
	VPOR     keys, Y4, Y4;            \
	VPXOR    Y12, Y4, Y4;             \
	VPSRLD   $24, keys, keys;         \
	VPXOR    differ, Y4, Y4;          \
	VPANDN   Y4, Y14, Y4;             \
	VPXOR    differ, Y4, Y5;          \
	VMOVDQU  Y5, half(R10)(AX*1);     \
	VMOVDQA  Y4, differ

// func relaxAVX2(f *front, switches, changed []int32) int
TEXT ·relaxAVX2(SB), NOSPLIT, $8-64
	MOVQ         f+0(FP), AX
	MOVQ         front_first(AX), R8
	MOVQ         front_arcs(AX), R9
	MOVQ         front_keys(AX), R14
	MOVQ         front_labels(AX), R10
	MOVQ         front_exits(AX), R11
	MOVQ         front_tolls(AX), R12
	VPBROADCASTD front_fixed(AX), Y14
	VPBROADCASTD front_ceiling(AX), Y13
	VPCMPEQD     Y10, Y10, Y10
	VPSLLD       $31, Y10, Y12
	VPXOR        Y11, Y11, Y11
	MOVQ         switches_base+8(FP), SI
	MOVQ         switches_len+16(FP), AX
	LEAQ         (SI)(AX*4), AX
	MOVQ         AX, end-8(SP)
	MOVQ         changed_base+32(FP), DI

nextSwitch:
	CMPQ    SI, end-8(SP)
	JAE     done
	MOVL    (SI), R13
	ADDQ    $4, SI
	MOVL    (R8)(R13*4), BX
	MOVL    4(R8)(R13*4), CX
	LEAQ    (BX)(BX*2), AX
	LEAQ    (R9)(AX*4), R15
	VMOVDQA Y10, Y0
	VMOVDQA Y10, Y1
	CMPQ    BX, CX
	JAE     settle

nextArc:
	MOVL         arc_to(R15), AX
	MOVL         arc_toll(R15), DX
	SHLQ         $6, AX
	SHLQ         $6, DX
	VPBROADCASTD (R14)(BX*4), Y2
	VPBROADCASTD arc_limit(R15), Y3
	OFFER(0, Y0)
	OFFER(32, Y1)
	ADDQ         $arc__size, R15
	INCQ         BX
	CMPQ         BX, CX
	JB           nextArc

settle:
	MOVQ R13, AX
	SHLQ $6, AX
	SETTLE(0, Y0, Y7)
	SETTLE(32, Y1, Y8)

	VPACKUSDW    Y1, Y0, Y0
	VPERMQ       $0xd8, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPACKUSWB    X1, X0, X0
	SHRQ         $2, AX
	VMOVDQU      X0, (R11)(AX*1)

	// The switch is always written to the list, and stays there if it changed.
	MOVL   R13, (DI)
	LEAQ   4(DI), AX
	VPOR   Y7, Y8, Y7
	VPTEST Y7, Y7
	CMOVQNE AX, DI
	JMP    nextSwitch

done:
	SUBQ changed_base+32(FP), DI
	SHRQ $2, DI
	MOVQ DI, ret+56(FP)
	VZEROUPPER
	RET

// func repriceAVX2(t *tariff)
TEXT ·repriceAVX2(SB), NOSPLIT, $0-8
	MOVQ         t+0(FP), AX
	MOVQ         tariff_settled(AX), R8
	MOVQ         tariff_cost(AX), R9
	MOVQ         tariff_added(AX), R10
	MOVQ         tariff_idle(AX), SI
	MOVQ         tariff_keys(AX), DI
	MOVQ         (tariff_keys+8)(AX), CX
	VBROADCASTSS tariff_streams(AX), Y8
	VBROADCASTSS tariff_perMean(AX), Y9
	VBROADCASTSS (tariff_price+Price_Linear)(AX), Y10
	VBROADCASTSS (tariff_price+Price_Square)(AX), Y11
	VBROADCASTSS (tariff_price+Price_Steep)(AX), Y12
	VBROADCASTSS tariff_dearest(AX), Y13
	VXORPS       Y14, Y14, Y14
	XORQ         BX, BX
	JMP          test

next:
	VCVTDQ2PS  (R10)(BX*4), Y0
	VMULPS     Y8, Y0, Y0
	VADDPS     (R8)(BX*4), Y0, Y0
	VMAXPS     Y14, Y0, Y0
	VMULPS     (R9)(BX*4), Y0, Y0
	VMULPS     Y9, Y0, Y0
	VMULPS     Y0, Y0, Y1
	VMULPS     Y1, Y1, Y2
	VMULPS     Y10, Y0, Y0
	VMULPS     Y11, Y1, Y1
	VADDPS     Y1, Y0, Y0
	VMULPS     Y2, Y2, Y2
	VMINPS     Y13, Y2, Y2
	VMULPS     Y12, Y2, Y2
	VADDPS     Y2, Y0, Y0
	VMINPS     Y13, Y0, Y0
	VCVTTPS2DQ Y0, Y0
	VPSLLD     $8, Y0, Y0
	VPADDD     (SI)(BX*4), Y0, Y0
	VMOVDQU    Y0, (DI)(BX*4)
	ADDQ       $const_vector, BX

test:
	CMPQ BX, CX
	JB   next
	VZEROUPPER
	RET
