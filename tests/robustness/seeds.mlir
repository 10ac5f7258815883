// Programs from the tests of the front ends, for test_mutated_sources.py to edit.
!a = tensor<11xi64>
!r0 = tensor<11xi64>
func.func @main(%a: !a) -> (tensor<11xi64>) {
  %r0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
  outs(%a : !a) {
  ^bb0(%u: i64 ):
  %i = linalg.index 0 : index
  %two = arith.constant 2 : index
  %p = affine.apply affine_map<(d)[s] -> ((d - 5) floordiv 3 + (d - 4) mod 3 * s)>(%i)[%two]
  %q = affine.min affine_map<(d, e) -> (d ceildiv 2, e + 1)>(%i, %p)
  %h, %l = affine.delinearize_index %i into (3) : index, index
  %n = affine.linearize_index [%q, %l, %h] by (10, 10) : index
  %s = arith.index_cast %n : index to i64
  linalg.yield %s : i64
  } -> (!a)
  return %r0 : tensor<11xi64>
}
// -----
!a = tensor<2x16x6x6xf32>
!b = tensor<24x16x1x1xf32>
!c = tensor<24x3x3xf32>
!r0 = tensor<2x24x6x6xf32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<2x24x6x6xf32>) {
  %zero = arith.constant 0.0 : f32
  %z = tensor.splat %zero : !r0
  %x = linalg.conv_2d_nchw_fchw ins(%a, %b : !a, !b) outs(%z : !r0) -> !r0
  %y = linalg.max ins(%x, %z : !r0, !r0) outs(%z : !r0) -> !r0
  %p = tensor.pad %y low[0, 0, 1, 1] high[0, 0, 1, 1] {
  ^bb0(%i: index, %j: index, %k: index, %l: index):
  tensor.yield %zero : f32
  } : !r0 to tensor<2x24x8x8xf32>
  %r0 = linalg.depthwise_conv_2d_nchw_chw
  ins(%p, %c : tensor<2x24x8x8xf32>, !c) outs(%z : !r0) -> !r0
  return %r0 : tensor<2x24x6x6xf32>
}
// -----
!a = tensor<?x3xf32>
!r0 = tensor<?x6xf32>
!r1 = tensor<6x?xf32>
func.func @main(%a: !a) -> (tensor<?x6xf32>, tensor<6x?xf32>) {
  %zero = arith.constant 0 : index
  %two = arith.constant 2 : index
  %n = tensor.dim %a, %zero : !a
  %h = arith.divui %n, %two : index
  %e = tensor.expand_shape %a [[0, 1], [2]] output_shape [%h, 2, 3]
  : !a into tensor<?x2x3xf32>
  %r0 = tensor.collapse_shape %e [[0], [1, 2]] : tensor<?x2x3xf32> into !r0
  %j = tensor.concat dim(0) %a, %a : (!a, !a) -> !a
  %six = arith.constant 6 : index
  %s = tensor.from_elements %six, %n : tensor<2xindex>
  %r1 = tensor.reshape %j(%s) : (!a, tensor<2xindex>) -> !r1
  return %r0, %r1 : tensor<?x6xf32>, tensor<6x?xf32>
}
// -----
func.func @sum() {
  %x = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %y = stablehlo.add %x, %x : tensor<2xi32>
  %z = stablehlo.dynamic_reshape %y, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<?x?xi32>
  stablehlo.custom_call @check.expect_close(%z, %z) : (tensor<?x?xi32>, tensor<?x?xi32>) -> ()
  return }
// -----
func.func @main(%a0: tensor<2x3xf32>, %a1: tensor<f32>) -> (tensor<2xf32>) {
  %r0 = stablehlo.reduce(%a0 init: %a1) across dimensions = [1] : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  reducer(%total: tensor<f32>, %x: tensor<f32>) {
  %large = stablehlo.compare GT, %x, %a1 : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %next = "stablehlo.if"(%large) ({
  %product = stablehlo.multiply %total, %x : tensor<f32>
  stablehlo.return %product : tensor<f32>
  }, { stablehlo.return %total : tensor<f32> }) : (tensor<i1>) -> tensor<f32>
  stablehlo.return %next : tensor<f32>
  }
  return %r0 : tensor<2xf32>
}
// -----
!a = tensor<2x3x4xf32>
!b = tensor<3x4x2xf32>
!c = tensor<3xi32>
!r0 = tensor<3x4x2xf32>
!r1 = tensor<3xf32>
!r2 = tensor<2x3x4xf32>
!r3 = tensor<3xf32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<3x4x2xf32>, tensor<3xf32>, tensor<2x3x4xf32>, tensor<3xf32>) {
  %r0 = linalg.transpose ins(%a : !a) outs(%b : !b) permutation = [1, 2, 0]
  %f = tensor.empty() : tensor<3xf32>
  %r1 = linalg.copy ins(%c : !c) outs(%f : tensor<3xf32>) -> !r1
  %r2 = linalg.broadcast ins(%r1 : !r1) outs(%a : !a) dimensions = [0, 2]
  %k = arith.constant -2.5 : f32
  %r3 = linalg.fill ins(%k : f32) outs(%f : !r3) -> !r3
  return %r0, %r1, %r2, %r3 : tensor<3x4x2xf32>, tensor<3xf32>, tensor<2x3x4xf32>, tensor<3xf32>
}
// -----
!a = tensor<?xf32>
!r0 = tensor<?xf32>
func.func @main(%a: !a) -> (tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %n = tensor.dim %a, %c0 : !a
  %r0 = scf.for %i = %c0 to %n step %c4 iter_args(%t = %a) -> !a {
  %size = affine.min affine_map<(i)[n] -> (4, n - i)>(%i)[%n]
  %s = tensor.extract_slice %t[%i] [%size] [1] : !a to !a
  %q = arith.mulf %s, %s : !a
  %u = tensor.insert_slice %q into %t[%i] [%size] [1] : !a into !a
  scf.yield %u : !a
  }
  return %r0 : tensor<?xf32>
}
// -----
func.func @main(%a0: tensor<2x3xf32>, %a1: tensor<2xf32>) -> (tensor<2x2xf32>, tensor<3xf32>, tensor<2x3xf32>, tensor<3x2xf32>) {
  %r0 = stablehlo.einsum %a0, %a0, config = "ik,jk->ij" : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
  %r1 = stablehlo.dot %a1, %a0, precision = [DEFAULT, HIGHEST] : (tensor<2xf32>, tensor<2x3xf32>) -> tensor<3xf32>
  %r2 = chlo.broadcast_subtract %a0, %a1 {broadcast_dimensions = array<i64: 0>} : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  %r3 = stablehlo.broadcast %a1, sizes = [3] : (tensor<2xf32>) -> tensor<3x2xf32>
  return %r0, %r1, %r2, %r3 : tensor<2x2xf32>, tensor<3xf32>, tensor<2x3xf32>, tensor<3x2xf32>
}
// -----
func.func @main(%a0: tensor<1xi64>, %a1: tensor<1xi64>, %a2: tensor<1xi64>, %a3: tensor<1xi64>) -> (tensor<3xf32>, tensor<i32>) {
  %line = stablehlo.dynamic_iota %a1, dim = 0 : (tensor<1xi64>) -> tensor<?xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %padded = stablehlo.dynamic_pad %line, %zero, %a2, %a1, %a3
  : (tensor<?xf32>, tensor<f32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<?xf32>
  %r1 = stablehlo.get_dimension_size %padded, dim = 0 : (tensor<?xf32>) -> tensor<i32>
  %r0 = stablehlo.real_dynamic_slice %padded, %a3, %a0, %a3
  : (tensor<?xf32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<3xf32>
  return %r0, %r1 : tensor<3xf32>, tensor<i32>
}
// -----
func.func @main(%a0: tensor<2x3xf32>, %a1: tensor<i32>) -> (tensor<2x3xf32>) {
  %r0 = "stablehlo.case"(%a1) (
  { %0 = stablehlo.negate %a0 : tensor<2x3xf32>  stablehlo.return %0 : tensor<2x3xf32> },
  { %0 = stablehlo.abs %a0 : tensor<2x3xf32>  stablehlo.return %0 : tensor<2x3xf32> },
  { stablehlo.return %a0 : tensor<2x3xf32> }) : (tensor<i32>) -> tensor<2x3xf32>
  return %r0 : tensor<2x3xf32>
}
// -----
!a = tensor<7xf32>
!b = tensor<i32>
!r0 = tensor<3x3xf32>
!r1 = tensor<7xf32>
func.func @main(%a: !a, %b: !b) -> (tensor<3x3xf32>, tensor<7xf32>) {
  %i = tensor.extract %b[] : !b
  %n = arith.index_cast %i : i32 to index
  %seven = arith.constant 7 : index
  %count = arith.ceildivui %seven, %n : index
  %zero = arith.constant 0.0 : f32
  %e = tensor.empty(%count, %n) : tensor<?x?xf32>
  %p = linalg.pack %a padding_value(%zero : f32) inner_dims_pos = [0] inner_tiles = [%n]
  into %e : !a -> tensor<?x?xf32>
  %r0 = tensor.cast %p : tensor<?x?xf32> to !r0
  %r1 = linalg.unpack %p inner_dims_pos = [0] inner_tiles = [%n] into %a
  : tensor<?x?xf32> -> !a
  return %r0, %r1 : tensor<3x3xf32>, tensor<7xf32>
}
// -----
!a = tensor<3x3xf32>
!b = tensor<3xf32>
!r0 = tensor<3x3xf32>
!r1 = tensor<3x3xf32>
!r2 = tensor<3x3xf32>
!r3 = tensor<3x3xf32>
func.func @main(%a: !a, %b: !b) -> (tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>) {
  %r0 = linalg.elementwise kind=#linalg.elementwise_kind<sub> indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>]
  ins(%a, %b : !a, !b) outs(%a : !a) -> !a
  %r1 = linalg.max ins(%a, %r0 : !a, !a) outs(%a : !a) -> !a
  %r2 = linalg.elementwise <exp> ins(%a : !a) outs(%a : !a) -> !a
  %r3 = linalg.softmax dimension(0) ins(%a : !a) outs(%a : !a) -> !a
  return %r0, %r1, %r2, %r3 : tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>, tensor<3x3xf32>
}
// -----
!a = tensor<6x5xi8>
!b = tensor<2x6xi8>
!c = tensor<5x2xi32>
!r0 = tensor<5x2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<5x2xi32>) {
  %r0 = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>] {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<5x2xi32>
}
// -----
!a = i64
!r0 = i64
func.func @main(%a: !a) -> (i64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %x = arith.index_cast %a : i64 to index
  %last, %steps = scf.while (%n = %x, %k = %c0) : (index, index) -> (index, index) {
  %more = arith.cmpi sgt, %n, %c1 : index
  %next = arith.addi %k, %c1 : index
  scf.condition(%more) %n, %next : index, index
  } do {
  ^bb0(%n: index, %k: index):
  %rest = arith.remui %n, %c2 : index
  %odd = arith.cmpi eq, %rest, %c1 : index
  %m = scf.if %odd -> index {
  %triple = arith.muli %n, %c3 : index
  %up = arith.addi %triple, %c1 : index
  scf.yield %up : index
  } else {
  %down = arith.divui %n, %c2 : index
  scf.yield %down : index
  }
  scf.yield %m, %k : index, index
  }
  %r0 = arith.index_cast %steps : index to i64
  return %r0 : i64
}
// -----
!a = tensor<4x6xf32>
!r0 = tensor<4x6xf32>
func.func @main(%a: !a) -> (tensor<4x6xf32>) {
  %r0 = scf.forall (%i, %j) = (0, 3) to (4, 6) step (2, 1) shared_outs(%t = %a) -> (!a) {
  %s = tensor.extract_slice %a[%i, %j] [2, 1] [1, 1] : !a to tensor<2xf32>
  %n = arith.negf %s : tensor<2xf32>
  scf.forall.in_parallel {
  tensor.parallel_insert_slice %n into %t[%i, %j] [2, 1] [1, 1]
  : tensor<2xf32> into !a
  }
  }
  return %r0 : tensor<4x6xf32>
}
// -----
func.func @main(%a0: tensor<i64>, %a1: tensor<complex<f64>>) -> (tensor<complex<f64>>) {
  %t = stablehlo.tuple %a0, %a1 : tuple<tensor<i64>, tensor<complex<f64>>>
  %w = stablehlo.while(%s = %t) : tuple<tensor<i64>, tensor<complex<f64>>> cond {
  %n = stablehlo.get_tuple_element %s[0] : (tuple<tensor<i64>, tensor<complex<f64>>>) -> tensor<i64>
  %end = stablehlo.constant dense<100> : tensor<i64>
  %c = stablehlo.compare LT, %n, %end : (tensor<i64>, tensor<i64>) -> tensor<i1>
  stablehlo.return %c : tensor<i1>
  } do {
  %n = stablehlo.get_tuple_element %s[0] : (tuple<tensor<i64>, tensor<complex<f64>>>) -> tensor<i64>
  %z = stablehlo.get_tuple_element %s[1] : (tuple<tensor<i64>, tensor<complex<f64>>>) -> tensor<complex<f64>>
  %m = stablehlo.multiply %n, %n : tensor<i64>
  %y = stablehlo.multiply %z, %a1 : tensor<complex<f64>>
  %u = stablehlo.tuple %m, %y : tuple<tensor<i64>, tensor<complex<f64>>>
  stablehlo.return %u : tuple<tensor<i64>, tensor<complex<f64>>>
  }
  %r0 = stablehlo.get_tuple_element %w[1] : (tuple<tensor<i64>, tensor<complex<f64>>>) -> tensor<complex<f64>>
  return %r0 : tensor<complex<f64>>
}
// -----
func.func @main(%a0: tensor<5xi64>, %a1: tensor<5xi64>) -> (tensor<5xi64>, tensor<5xi64>) {
  %r0, %r1 = "stablehlo.sort"(%a0, %a1) ({
  ^bb0(%p: tensor<i64>, %q: tensor<i64>, %u: tensor<i64>, %v: tensor<i64>):
  %gap = stablehlo.subtract %p, %q : tensor<i64>
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %c = stablehlo.compare GE, %gap, %zero : (tensor<i64>, tensor<i64>) -> tensor<i1>
  stablehlo.return %c : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<5xi64>, tensor<5xi64>) -> (tensor<5xi64>, tensor<5xi64>)
  return %r0, %r1 : tensor<5xi64>, tensor<5xi64>
}
// -----
func.func @main(%a0: tensor<5x3xf64>, %a1: tensor<3xf64>, %a2: tensor<3xf64>, %a3: tensor<5x3xf64>) -> (tensor<5x3xf64>, tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>) {
  %r0, %mean, %variance = "stablehlo.batch_norm_training"(%a0, %a1, %a2)
  {epsilon = 0.5 : f32, feature_index = 1} : (tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>) -> (tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>)
  %r1, %r2, %r3 = "stablehlo.batch_norm_grad"(%a0, %a1, %mean, %variance, %a3)
  {epsilon = 0.5 : f32, feature_index = 1} : (tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>, tensor<3xf64>, tensor<5x3xf64>) -> (tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>)
  return %r0, %r1, %r2, %r3 : tensor<5x3xf64>, tensor<5x3xf64>, tensor<3xf64>, tensor<3xf64>
}
// -----
!a = tensor<3x4xf32>
!b = tensor<3xf32>
!r0 = tensor<3x4xf32>
!r1 = tensor<3x4xf32>
!r2 = tensor<3xf32>
!r3 = tensor<3xf32>
func.func @main(%a: !a, %b: !b) -> (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3xf32>, tensor<3xf32>) {
  %r0 = linalg.map { math.absf } ins(%a : !a) outs(%a : !a)
  %r1 = linalg.map ins(%a, %r0 : !a, !a) outs(%a : !a) (%x: f32, %y: f32, %u: f32) {
  %s = arith.subf %x, %y : f32
  linalg.yield %s : f32
  }
  %r2 = linalg.reduce { arith.subf } ins(%a : !a) outs(%b : !b) dimensions = [1]
  %r3 = linalg.reduce ins(%a : !a) outs(%b : !b) dimensions = [1] (%x: f32, %t: f32) {
  %s = arith.maximumf %x, %t : f32
  linalg.yield %s : f32
  }
  return %r0, %r1, %r2, %r3 : tensor<3x4xf32>, tensor<3x4xf32>, tensor<3xf32>, tensor<3xf32>
}
// -----
!a = tensor<5x6xi8>
!b = tensor<6xi8>
!c = tensor<5xi32>
!r0 = tensor<5xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<5xi32>) {
  %r0 = linalg.matvec  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<5xi32>
}
// -----
!a = tensor<6xi8>
!b = tensor<6x2xi8>
!c = tensor<2xi32>
!r0 = tensor<2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<2xi32>) {
  %r0 = linalg.vecmat  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<2xi32>
}
// -----
!a = tensor<5x6xi8>
!b = tensor<6x2xi8>
!c = tensor<5x2xi32>
!r0 = tensor<5x2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<5x2xi32>) {
  %r0 = linalg.matmul  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<5x2xi32>
}
// -----
!a = tensor<2x6xi8>
!b = tensor<2x6x2xi8>
!c = tensor<2x2xi32>
!r0 = tensor<2x2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<2x2xi32>) {
  %r0 = linalg.batch_vecmat  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<2x2xi32>
}
// -----
!a = tensor<2x5x6xi8>
!b = tensor<2x6x2xi8>
!c = tensor<5x2xi32>
!r0 = tensor<5x2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<5x2xi32>) {
  %r0 = linalg.batch_reduce_matmul  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<5x2xi32>
}
// -----
!a = tensor<2x5x6xi8>
!b = tensor<2x6x2xi8>
!c = tensor<2x5x2xi32>
!r0 = tensor<2x5x2xi32>
func.func @main(%a: !a, %b: !b, %c: !c) -> (tensor<2x5x2xi32>) {
  %r0 = linalg.batch_matmul  ins(%a, %b : !a, !b) outs(%c : !c) -> !r0
  return %r0 : tensor<2x5x2xi32>
}
// -----
!a = tensor<2xi8>
!r0 = tensor<4xi4>
!r1 = tensor<1xi16>
func.func @main(%a: !a) -> (tensor<4xi4>, tensor<1xi16>) {
  %r0 = flow.tensor.bitcast %a : !a -> !r0
  %r1 = flow.tensor.bitcast %r0 : !r0 -> !r1
  return %r0, %r1 : tensor<4xi4>, tensor<1xi16>
}
