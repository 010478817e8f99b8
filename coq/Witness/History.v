(** The operations on gates in a log take effect in the log's order. This file finds the state that each meets. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Witness.Consistency Kernel.Asynchrony Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Register Inline andb.
Register Inline orb.

Definition op_of (x : entry) : option operation := match act x with Operated _ op _ => Some op | _ => None end.
Definition operand_of (x : entry) (n : nat) : Z := match act x with Operated _ _ values => nth n values 0 | _ => 0 end.
Definition does (such : operation -> bool) (x : entry) : bool :=
  match op_of x with Some op => such op | None => false end.

Definition gate_in (x : entry) : option gate :=
  match op_of x with
  | Some op => option_map (fun g => Gate g (block (who x) + operand_of x 0) (operand_of x 1)) (gate_kind_of op)
  | None => None
  end.

Definition is_at (g : gate) (x : entry) : bool :=
  match gate_in x with Some its => if gate_eq_dec its g then true else false | None => false end.

Lemma is_at_iff g x : is_at g x = true <-> gate_in x = Some g.
Proof. unfold is_at. destruct (gate_in x) as [its |]; [destruct (gate_eq_dec its g) |]; intuition congruence. Qed.

Definition arrives_at (g : gate) (x : entry) : bool :=
  does (fun op => match op with Signal _ _ None _ => true | _ => false end) x && is_at g x.

Definition in_thread_order (x y : entry) : bool := same_thread (who x) (who y) && (index x <? index y)%nat.

Definition history_of (log : list entry) : list event :=
  map (fun x : entry => event_of x) (filter (fun x => if gate_in x then true else false) log).

Definition gate_key (g : gate) : key :=
  match gate_of g with Named => [owner g; gate_offset g] | InMemory id => [id; owner g; gate_offset g] end.

(** The state of each gate at the end, and by its time the state that each operation found. *)
Fixpoint states (log : list entry) : table gate_state * table gate_state :=
  match log with
  | [] => (constant unopened, constant unopened)
  | x :: past =>
      let both := states past in
      match op_of x, gate_in x with
      | Some op, Some g =>
          let s := lookup (fst both) (gate_key g) in
          (bind (fst both) (gate_key g) (effect op (operand_of x 2) (operand_of x 3) s),
            bind (snd both) [Zpos (time x)] s)
      | _, _ => both
      end
  end.

Definition found_in (log : list entry) : entry -> gate_state :=
  let by_time := snd (states log) in fun x => lookup by_time [Zpos (time x)].

Section History.
  Variables (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation X := (execution_of L log).
  Local Notation E := (entry_at log).
  Local Notation H := (history_of log).

  (** * Events and their entries *)

  Lemma act_at e : In (E e) log /\ action_at X e = Some (act (E e)) \/
    action_at X e = None /\ act (E e) = Returned /\ time (E e) = 1%positive.
  Proof.
    destruct (action_at X e) eqn:acted; [left; now apply action_has_entry in acted as [? ->] | right].
    unfold entry_at. destruct (find _ log) eqn:found; [| easy].
    apply find_some in found as [listed <-%same_event_iff]. now rewrite action_listed in acted.
  Qed.

  Lemma later_listed e f : earlier log e f -> In (E f) log.
  Proof. unfold earlier. destruct (act_at f) as [[] | (_ & _ & ->)]; [easy | lia]. Qed.

  Lemma operation_at_eq e : operation_at X e = op_of (E e).
  Proof. unfold operation_at, op_of. now destruct (act_at e) as [[_ ->] | (-> & -> & _)]. Qed.

  Lemma operand_eq e n : operand X e n = operand_of (E e) n.
  Proof. unfold operand, operand_of. now destruct (act_at e) as [[_ ->] | (-> & -> & _)]. Qed.

  Lemma gate_at_eq e : gate_at X e = gate_in (E e).
  Proof. unfold gate_at, gate_in. now rewrite operation_at_eq, !operand_eq, who_entry_at. Qed.

  Lemma operation_listed e op : operation_at X e = Some op -> In (E e) log.
  Proof. unfold operation_at. now destruct (act_at e) as [[] | [-> _]]. Qed.

  Lemma gate_listed e g : gate_at X e = Some g -> In (E e) log.
  Proof. unfold gate_at. destruct (operation_at X e) eqn:done; [eauto using operation_listed | easy]. Qed.

  Lemma arrives_at_iff g e : arrives_at g (E e) = true <-> is_arrival_at X g e.
  Proof.
    unfold arrives_at, is_arrival_at, does. rewrite andb_true_iff, is_at_iff, gate_at_eq, operation_at_eq. split.
    - destruct (op_of _) as [[| | ? ? [] | | | | | | | |] |]; intros []; try easy; eauto.
    - now intros (? & ? & ? & ? & ->).
  Qed.

  Lemma in_thread_order_iff e f :
    po (graph_of X) e f <-> In (E e) log /\ In (E f) log /\ in_thread_order (E e) (E f) = true.
  Proof.
    unfold po, in_thread_order, index.
    now rewrite !happens_iff, andb_true_iff, same_thread_iff, Nat.ltb_lt, !who_entry_at, !entry_at_event.
  Qed.

  (** * The history *)

  Lemma in_history past e : incl past log -> In e (history_of past) <-> In (E e) past /\ gate_at X e <> None.
  Proof.
    intros within. unfold history_of. rewrite in_map_iff, gate_at_eq. split.
    - intros (x & <- & [listed gated]%filter_In). rewrite (entry_at_listed L) by auto. now destruct (gate_in x).
    - intros [listed gated]. exists (E e). rewrite entry_at_event, filter_In. now destruct (gate_in _).
  Qed.

  Lemma final_state past g : incl past log -> lookup (fst (states past)) (gate_key g) =
    state_after X (history_of past) g.
  Proof.
    revert g. induction past as [| x past IH]; intros g within; [apply lookup_constant |].
    apply incl_cons_inv in within as [listed within]. unfold history_of. cbn [states filter].
    destruct (gate_in x) as [its |] eqn:gated; [| destruct (op_of x); now apply IH].
    cbn [map state_after]. rewrite operation_at_eq, gate_at_eq, !operand_eq, (entry_at_listed L), gated by easy.
    destruct (op_of x); [| now apply IH]. cbn [fst]. rewrite lookup_bind, !IH by easy.
    destruct (same_key_spec (gate_key its) (gate_key g)) as [same |], (gate_eq_dec its g) as [-> | other]; try easy.
    destruct other, its as [[]], g as [[]]; now inversion same.
  Qed.

  Lemma place_in_history past : valid L past -> incl past log -> forall later e older,
    history_of past = later ++ e :: older ->
    (forall g, gate_at X e = Some g -> found_in past (E e) = state_after X older g) /\
    (forall f, In f (history_of past) -> earlier log f e -> In f older).
  Proof.
    unfold found_in. induction 1 as [| x past _ IH next]; intros within later e older; [now destruct later |].
    apply incl_cons_inv in within as [listed within]. specialize (IH within). unfold history_of. cbn [states filter].
    destruct (gate_in x) as [its |] eqn:gated; [| destruct (op_of x); apply IH]. cbn [map]. fold (history_of past).
    destruct (op_of x) eqn:done; [| unfold gate_in in gated; now rewrite done in gated]. cbn [snd]. rewrite lookup_bind.
    pose proof (entry_at_listed L log log_valid x listed) as is_x.
    destruct later as [| newest later]; intros [= <- rest].
    - rewrite <- rest, gate_at_eq, is_x, gated. split.
      + intros g [= ->]. destruct (same_key_spec [Zpos (time x)] [Zpos (time x)]); [now apply final_state | easy].
      + intros f [<- |]; [unfold earlier; lia | easy].
    - assert (In e (history_of past)) as [sooner%(comes_later _ _ _ next) _]%in_history by (rewrite rest; apply in_elt);
        [| easy].
      destruct (IH _ _ _ rest) as [state order]. split.
      + destruct (same_key_spec [Zpos (time x)] [Zpos (time (E e))]) as [[=] |]; [lia | easy].
      + intros f [<- |]; [unfold earlier; rewrite is_x; lia | auto].
  Qed.

  Lemma earlier_in_history e f later older : H = later ++ f :: older -> gate_at X e <> None -> earlier log e f ->
    In e older.
  Proof.
    intros split gated. apply (place_in_history log log_valid (incl_refl _) _ _ _ split), in_history; [easy |].
    destruct (gate_at X e) eqn:its; [eauto using gate_listed | easy].
  Qed.

  Lemma gated_in_history e : gate_at X e <> None -> In e H.
  Proof. intros gated. apply in_history; [easy |]. destruct (gate_at X e) eqn:its; [eauto using gate_listed | easy].
  Qed.

  Lemma finds_iff e g s : finds X H e g s <-> gate_at X e = Some g /\ s = found_in log (E e).
  Proof.
    split; intros [gated state]; (split; [easy |]).
    - destruct state as (later & older & split & ->). symmetry. now apply (place_in_history log) with later.
    - destruct (in_split e H) as (later & older & split); [apply gated_in_history; congruence |].
      exists later, older. split; [easy |]. subst s. now apply (place_in_history log) with later.
  Qed.

  Lemma rounds_grow later older g : round (state_after X older g) <= round (state_after X (later ++ older) g).
  Proof.
    induction later as [| e later IH]; cbn [app state_after]; [lia |].
    destruct (operation_at X e) as [op |], (gate_at X e) as [its |]; try easy. destruct (gate_eq_dec its g); [| easy].
    destruct op as [| | [] | | | | | | | |]; cbn [effect round]; try easy; unfold count_in; destruct (_ && _);
      cbn [round]; lia.
  Qed.

  Lemma smaller_round_earlier e f g s s' : finds X H e g s -> finds X H f g s' -> round s < round s' -> earlier log e f.
  Proof.
    intros by_e by_f less. pose proof by_f as [at_f ->]%finds_iff. pose proof by_e as [at_e is_s]%finds_iff.
    destruct (earlier_total L log log_valid e f) as [| reverse]; eauto using gate_listed; [intros ->; subst; lia |].
    destruct by_e as (_ & later & older & split & ->).
    destruct (in_split f older) as (between & oldest & ->); [apply (earlier_in_history f e later); congruence |].
    assert (finds X H f g (state_after X oldest g)) as [_ same]%finds_iff.
    { split; [easy |]. exists (later ++ e :: between), oldest. now rewrite <- app_assoc. }
    pose proof (rounds_grow (between ++ [f]) oldest g) as grown. rewrite <- app_assoc, same in grown.
    cbn [app] in grown. lia.
  Qed.
End History.
