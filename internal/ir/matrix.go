package ir

// The operations of a GPU's tensor cores. All 32 lanes of a warp take part in each.

// Transposed is the Text of an OpMatrixLoad that transposes each matrix.
const Transposed = "transposed"

// MatrixLoad is a lane's register, a uint32, of one of four matrices in shared memory. Each has 8 rows of 16 bytes,
// and row i of matrix m begins where lane 8*m + i would load. Lane 4*g + t gets word t of row g. If the matrices are
// transposed, it gets the 16-bit elements g of rows 2*t and 2*t+1.
func MatrixLoad(matrix int, isTransposed bool, load *Expr) *Expr {
	h := head{op: OpMatrixLoad, t: UInt32, value: Value(matrix)}
	if isTransposed {
		h.text = Transposed
	}
	return h.over([]*Expr{load})
}

// MatrixProduct is one of a lane's four elements of C + A*B, where A has 16 rows of 32 bytes and B has 8 such columns.
// The arguments are the lane's four registers of A, its two of B, and its elements of C.
func MatrixProduct(element int, a, b Type, args []*Expr) *Expr {
	names := map[Type]string{Float32: "tf32", Float16: "f16", BFloat16: "bf16", Int8: "s8", UInt8: "u8"}
	sum := args[len(args)-1].Type
	return head{op: OpMatrixProduct, t: sum, value: Value(element), text: names[a] + "." + names[b]}.over(args)
}
