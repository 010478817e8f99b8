(** Finite graphs as data, and the candidate executions of a litmus test. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Decide.Consistent.
Import ListNotations.

(** * Finite graphs

    Events are named by their positions in [actions], which also give program order. *)

Record finite := Finite {
  actions : list (thread * label);
  first_bytes : place -> Z -> Z;
  writer : nat -> Z -> option nat;
  orders : choices
}.

Definition events_of (d : finite) : list event :=
  map (fun i => Event (fst (nth i (actions d) (Thread 0 0 0, Other))) i) (seq 0 (length (actions d))).

Definition label_in (d : finite) (e : event) : option label :=
  match nth_error (actions d) (index_of e) with
  | Some (t, l) => if same_thread t (thread_of e) then Some l else None
  | None => None
  end.

Definition chosen_in (d : finite) (r : test) (e f : event) : Prop :=
  exists l m, label_in d e = Some l /\ label_in d f = Some m /\ r (Node e l) (Node f m) = true.

Definition as_graph (d : finite) : graph :=
  let events := events_of d in
  Graph (label_in d) (first_bytes d)
    (fun r offset => match writer d (index_of r) offset with Some w => nth_error events w | None => None end)
    (chosen_in d (co_test (orders d))) (chosen_in d (sc_test (orders d)))
    (chosen_in d (barrier_test (orders d))) (chosen_in d (dep_test (orders d))).

Definition allowed (d : finite) : bool :=
  let G := as_graph d in is_consistent G (map (node_in G) (events_of d)) (orders d).

Lemma events_enumerated d : enumerates (as_graph d) (events_of d).
Proof.
  unfold events_of. set (nowhere := (Thread 0 0 0, Other)). split; intros e; rewrite in_map_iff.
  - unfold happens; cbn. unfold label_in. split.
    + intros (i & <- & ?%in_seq). cbn. rewrite (nth_error_nth' _ nowhere) by lia.
      destruct (nth i _ _) as [t l]. cbn. now destruct (same_thread_spec t t).
    + destruct (nth_error _ _) as [[t l] |] eqn:found; [| easy].
      destruct (same_thread_spec t (thread_of e)) as [-> |]; [| easy].
      intros _. exists (index_of e). rewrite (nth_error_nth _ _ _ found), in_seq. split; [now destruct e |].
      split; [lia |]. apply nth_error_Some. now rewrite found.
  - intros (i & <- & ?%in_seq). apply (map_nth_error (fun i => Event _ i)). cbn [index_of].
    now rewrite (nth_error_nth' _ O), seq_nth by (rewrite ?seq_length; lia).
Qed.

Lemma chosen_decided d r : decides (as_graph d) r (chosen_in d r).
Proof.
  unfold decides, agrees, within, chosen_in, happens, node_in; cbn [label_of as_graph]. split; intros e f.
  - destruct (label_in d e), (label_in d f); try easy. intros _ _.
    split; [eauto | now intros (? & ? & [= ->] & [= ->] & ?)].
  - now intros (? & ? & -> & -> & _).
Qed.

Theorem allowed_iff d : allowed d = true <-> consistent (as_graph d).
Proof. apply is_consistent_iff; [apply events_enumerated | apply chosen_decided ..]. Qed.

(** * Candidates *)

Definition edges := list (nat * nat).

Definition has_edge (pairs : edges) : test := fun m n =>
  any (fun p => if Nat.eqb (fst p) (index_of (event_of m)) then Nat.eqb (snd p) (index_of
    (event_of n)) else false) pairs.

(** Executions that differ only in the order of writes and of [fence.sc] operations. Each of
    [fence_orders] is total, and its morally strong part is taken. *)
Record candidates := Candidates {
  performed : list (thread * label);
  initial_words : list Z;                 (* of the global buffers 0, 1, ... *)
  reads_from : list (option nat);
  barrier_edges : edges;
  dep_edges : edges;
  write_orders : list edges;
  fence_orders : list edges
}.

Definition candidate (c : candidates) (co sc : edges) : finite :=
  Finite (performed c)
    (fun p offset => match p with InGlobal id => byte (nth (Z.to_nat id)
      (initial_words c) 0%Z) offset | _ => 0%Z end)
    (fun r _ => nth r (reads_from c) None)
    (Choices (has_edge co) (fun m n => if has_edge sc m n then mutually_strong m n else false)
       (has_edge (barrier_edges c)) (has_edge (dep_edges c))).

Definition some_allowed (all : list candidates) : bool :=
  any (fun c => any (fun co => any (fun sc => allowed (candidate c co sc)) (fence_orders c)) (write_orders c)) all.

Theorem some_allowed_iff all : some_allowed all = true <->
  exists c co sc, In c all /\ In co (write_orders c) /\ In sc (fence_orders c) /\
    consistent (as_graph (candidate c co sc)).
Proof.
  unfold some_allowed. rewrite any_iff. split.
  - intros (c & ? & (co & ? & (sc & ? & ?%allowed_iff)%any_iff)%any_iff). eauto 7.
  - intros (c & co & sc & ? & ? & ? & ?%allowed_iff). exists c. split; [easy |].
    apply any_iff. exists co. split; [easy |]. apply any_iff. eauto.
Qed.
