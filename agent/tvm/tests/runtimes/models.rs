//! Whole models, against outputs that NumPy worked out.

use emberwire_tvm::*;

use crate::{CPU, Case, assert_fails};

fn load(case: &Case, name: &str) -> Model {
    Model::load(case.tvm(), case.file(name), CPU, None).unwrap()
}

fn run(model: &mut Model, inputs: &[Tensor]) -> Vec<Tensor> {
    model.set_inputs(inputs).unwrap();
    model.run().unwrap();
    model.outputs().unwrap()
}

fn a_and_b(case: &Case) -> [Tensor; 2] {
    ["a.npy", "b.npy"].map(|name| case.tensor(name, &[3, 4]))
}

#[track_caller]
fn assert_close(output: &Tensor, expected: &[f32]) {
    let output = output.to_vec::<f32>().unwrap();
    let close = output.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-4);
    assert!(close && output.len() == expected.len(), "{output:?} is not {expected:?}");
}

/// The operators' names and call counts, by name.
fn operators(model: &mut Model) -> Vec<(String, u32)> {
    let times = model.profile().unwrap();
    assert!(times.is_sorted_by(|a, b| a.total >= b.total) && !times[0].total.is_zero());
    let mut operators: Vec<_> = times.into_iter().map(|time| (time.name, time.calls)).collect();
    operators.sort();
    operators
}

tests!(
    fn a_relax_model_matches_numpy(case: &Case) {
        let mut model = load(case, "cnn.so");
        assert_eq!((model.kind(), model.input_names()), (ModelKind::RelaxVm, vec!["image".into()]));
        let outputs = run(&mut model, &[case.tensor("image.npy", &[1, 3, 16, 16])]);
        assert_eq!(outputs[0].shape(), [1, 10]);
        assert_close(&outputs[0], &case.floats("logits.npy"));
        let expected = ["conv2d", "matmul", "relu", "reshape"].map(|name| (name.to_owned(), 1));
        assert_eq!(operators(&mut model), expected);
    }

    fn a_tuple_gives_several_outputs_and_repeated_operators_add_up(case: &Case) {
        let mut model = load(case, "pair.so");
        let outputs = run(&mut model, &a_and_b(case));
        assert_close(&outputs[0], &case.floats("difference.npy"));
        let pairs = case.floats("a.npy").into_iter().zip(case.floats("b.npy"));
        assert_eq!(
            outputs[1].to_vec::<bool>().unwrap(),
            pairs.map(|(a, b)| a > b).collect::<Vec<_>>()
        );
        assert!(operators(&mut model).contains(&("subtract".into(), 2)));
    }

    #[only(Classic)]
    fn a_graph_matches_numpy_from_one_file_or_three(case: &Case) {
        for name in ["graph.so", "parts.so"] {
            let mut model = load(case, name);
            assert_eq!(model.kind(), ModelKind::GraphExecutor);
            assert_eq!(model.input_names(), ["a", "b"], "the weights are no input");
            assert_close(&run(&mut model, &a_and_b(case))[0], &case.floats("softmax.npy"));
            let operators = operators(&mut model);
            assert!(operators.len() == 3 && operators[0].0.ends_with("nn_dense"), "{operators:?}");
        }
    }

    #[only(Classic)]
    fn a_graph_refuses_an_input_that_merely_has_the_right_size(case: &Case) {
        let [a, _] = a_and_b(case);
        let zeros = |shape, dtype| case.tvm().zeros(shape, dtype, CPU).unwrap();
        for wrong in [zeros(&[4, 3], DType::float(32)), zeros(&[3, 4], DType::int(32))] {
            let result = load(case, "graph.so").set_inputs(&[a.clone(), wrong]);
            assert_fails(result, "input `b` must be float32[3, 4]");
        }
    }

    fn a_kernel_gets_the_output_buffer_that_it_needs(case: &Case) {
        let mut column = load(case, "column.so");
        assert_eq!(column.kind(), ModelKind::Kernel);
        let outputs = run(&mut column, &a_and_b(case)[..1]);
        let expected: Vec<f64> = case.floats("a.npy").chunks(4).map(|row| row[1].into()).collect();
        assert_eq!(outputs[0].to_vec::<f64>().unwrap(), expected);
        assert_eq!(operators(&mut column), [("column".into(), 1)]);

        let x = case.tvm().tensor(&[3], &[1f32, 2.0, 3.0], CPU).unwrap();
        assert_close(&run(&mut load(case, "doubled.so"), &[x])[0], &[2.0, 4.0, 6.0]);
    }

    fn a_kernel_given_every_parameter_writes_into_the_last(case: &Case) {
        let mut model =
            Model::load(case.tvm(), case.file("add_one.so"), CPU, Some("add_one")).unwrap();
        let [x, y] = [(); 2].map(|()| case.tensor("ramp.npy", &[1024]));
        assert_eq!(run(&mut model, &[x, y.clone()]), std::slice::from_ref(&y));
        assert_close(&y, &case.floats("ramp_plus_one.npy"));
    }

    fn inputs_are_discovered_where_none_are_given(case: &Case) {
        let graph = (case.abi() == Abi::Classic).then_some(("graph.so", "float32[3, 3]"));
        let others = [
            ("cnn.so", "float32[1, 10]"),
            ("pair.so", "float32[1, 4]"),
            ("column.so", "float64[3]"),
        ];
        for (name, output) in others.into_iter().chain(graph) {
            let mut model = load(case, name);
            model.set_zero_inputs().unwrap();
            model.run().unwrap();
            assert_eq!(model.outputs().unwrap()[0].to_string(), output);
        }
    }

    fn wrong_inputs_are_refused_with_what_the_model_takes(case: &Case) {
        let mut model = load(case, "pair.so");
        assert_fails(model.run(), "inputs have not been set");
        let [a, _] = a_and_b(case);
        let both = "takes 2 inputs (a: float32[?, 4], b: float32[?, 4]), not 1";
        assert_fails(model.set_inputs(std::slice::from_ref(&a)), both);
        let zeros = |shape| case.tvm().zeros(shape, DType::float(32), CPU).unwrap();
        assert_fails(model.set_inputs(&[a.clone(), zeros(&[3, 5])]), "not float32[3, 5]");
        // Only the model knows that both must have as many rows.
        model.set_inputs(&[a, zeros(&[2, 4])]).unwrap();
        assert_fails(model.run(), "mismatch");
        assert_fails(model.outputs(), "has not been run");
    }

    fn a_missing_function_or_a_foreign_library_is_no_model(case: &Case) {
        let tvm = case.tvm();
        assert_fails(Model::load(tvm, case.file("cnn.so"), CPU, Some("decode")), "`decode`");
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let libm = maps.split_whitespace().find(|word| word.contains("/libm.so")).unwrap();
        assert_fails(Model::load(tvm, libm, CPU, None), "holds no Relax VM model");
    }
);
