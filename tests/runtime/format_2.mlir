module {
  state.declare @value {initial = dense<[1.0, 2.0]> : tensor<2xf32>}
  state.declare @total {initial = dense<0.0> : tensor<2xf32>}
  func.func @main(%arg0: tensor<i64>) -> tensor<2xf32> {
    %0 = state.load {state = @value} : tensor<2xf32>
    %1 = state.load {state = @total} : tensor<2xf32>
    size.bind %arg0 {symbol = #size<steps>}
    %2 = control.loop %0 {initial_sizes = [0], sizes = [#size<iteration0>]} ({
    ^bb0(%arg1: tensor<2xf32>):
      control.exit_unless {condition = #size<-iteration0 + steps - 1>}
      %3 = graph.add %arg1, %arg1 : tensor<2xf32>
      control.yield %3 {sizes = [#size<iteration0 + 1>]}
    }) : tensor<2xf32>
    %4 = graph.add %1, %2 : tensor<2xf32>
    state.update %2, %4 {states = [@value, @total]}
    return %2 : tensor<2xf32>
  }
}
