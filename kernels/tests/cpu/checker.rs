//! The conformance checker fails a device with a planted fault.

use sheaf_kernels::{
    Cpu, Shortlist,
    conformance::{Size, cases},
};

use crate::faulty::{CodesFault, Fault, Faulty};

fn first_failure(fault: CodesFault) -> String {
    let device = Faulty(Cpu::new(), Fault::Codes(fault));
    cases(Size::SMALL)
        .iter()
        .find_map(|case| case.check(&device).err())
        .unwrap()
}

fn change_rows(list: &mut Shortlist, change: impl FnOnce(&mut Vec<u32>)) {
    if let Shortlist::Rows(rows) = list {
        change(rows);
    }
}

#[test]
fn trusting_the_codes_is_caught() {
    let failure = first_failure(|list, k| change_rows(list, |rows| rows.truncate(k)));
    assert!(failure.contains("the shortlist lacks"), "{failure}");
}

#[test]
fn a_repeated_row_is_caught() {
    let failure = first_failure(|list, _| change_rows(list, |rows| rows.push(rows[0])));
    assert!(
        failure.contains("masked, repeated or out of range"),
        "{failure}"
    );
}

#[test]
fn always_giving_up_is_caught() {
    let failure = first_failure(|list, _| *list = Shortlist::All);
    assert!(failure.contains("too little was ruled out"), "{failure}");
}
