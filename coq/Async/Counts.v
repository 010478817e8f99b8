(** Streams: sets of steps that a thread counts in ghosts. A thread, a stream and a count name one event, and
    the generator relates the counts to the registers. Mirrored by [cuq_lsp/prove/asynchronous/streams.py]. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Proof.Sound.
From Cuq Require Export Kernel.Asynchrony.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

(** What the text of a statement says of its action. *)
Inductive shape :=
| Accessing (s : site) (k : kind) (q : strength) (b : buffer) (bytes : Z)
| Operating (s : site) (op : operation)
| MeetingBlock | MeetingWarp | Returning | Passing.

Definition whole_warp : group := Lanes (Z.ones 32) CSync.

Definition group_shape (g : group) : shape :=
  if group_eq_dec WholeBlock g then MeetingBlock else if group_eq_dec whole_warp g then MeetingWarp else Passing.

Definition shape_of (a : action) : shape :=
  match a with
  | Accessed s k q b _ bytes _ _ => Accessing s k q b bytes
  | Operated s op _ => Operating s op
  | Arrived _ g _ _ _ => group_shape g
  | Returned => Returning
  | _ => Passing
  end.

Definition shape_in (s : stmt) : shape :=
  match access_of s, s with
  | Some (site, k, a), _ => Accessing site k (qualifiers a) (target a) (width a)
  | _, Operate site op _ => Operating site op
  | _, Meet _ _ None _ _ _ => MeetingBlock
  | _, Meet _ _ (Some (Const mask)) what _ _ => group_shape (Lanes mask what)
  | _, Return => Returning
  | _, _ => Passing
  end.

Definition has_fixed_shape (s : stmt) : bool :=
  match s with Meet _ _ (Some (Const _)) _ _ _ => true | Meet _ _ (Some _) CSync _ _ => false | _ => true end.

Definition site_in (x : shape) : option site :=
  match x with Accessing s _ _ _ _ | Operating s _ => Some s | _ => None end.

Definition operation_in (x : shape) : option operation := match x with Operating _ op => Some op | _ => None end.

Definition does (such : operation -> bool) (x : shape) : bool :=
  match x with Operating _ op => such op | _ => false end.

Definition is_arrival_now (op : operation) : bool := match op with Signal _ _ None _ => true | _ => false end.
Definition is_deferred (op : operation) : bool := match op with Signal _ _ (Some _) _ => true | _ => false end.

(** An access has its offset where a gate has. *)
Definition operands_in (s : stmt) : list expr :=
  match access_of s, s with Some (_, _, a), _ => [Const 0; address a] | _, Operate _ _ l => l | _, _ => [] end.

Definition operands_of (a : action) : list Z :=
  match a with Accessed _ _ _ _ offset _ _ _ => [0; offset] | Operated _ _ values => values | _ => [] end.

(** * Streams *)

Definition meetings_of (warp : bool) : positive := if warp then 2 else 1.
Definition cluster_arrivals : positive := 3.
Definition cluster_waits : positive := 4.
Definition landings : positive := 5.
Definition gate_arrivals : positive := 6.
Definition commits (q : queue) : positive :=
  match q with Copies => 7 | BulkLoads => 8 | BulkStores => 9 | Matrix => 10 | Tensor => 11 end.

(** How a proof describes the threads. It chooses the sites of the streams after those above. *)
Record counting := Counting {
  chosen_streams : list (positive * list site);
  counted : list positive;
  (** Loads, with their buffer and width, whose last offset and value are kept in ghosts too. See [Constants]. *)
  constant_loads : list (site * (Z * Z));
  counting_keys : list key;
  counting_hints : list loop_hint;
  (** For each signal and wait, the phase that it is claimed to be about. *)
  claimed_phases : list (site * expr)
}.

Section Streams.
  Variable C : counting.

  Definition selects (g : positive) (x : shape) : bool :=
    match g with
    | 1 => match x with MeetingBlock => true | _ => false end
    | 2 => match x with MeetingWarp => true | _ => false end
    | 3 => does is_cluster_arrival x
    | 4 => does is_cluster_wait x
    | 5 => does is_landing x
    | 6 => does is_arrival_now x
    | 7 => does (is_commit Copies) x
    | 8 => does (is_commit BulkLoads) x
    | 9 => does (is_commit BulkStores) x
    | 10 => does (is_commit Matrix) x
    | 11 => does (is_commit Tensor) x
    | _ => match site_in x, lookup g (chosen_streams C) with
           | Some s, Some sites => existsb (Pos.eqb s) sites
           | _, _ => false
           end
    end%positive.

  Lemma selects_nothing g : selects g Passing = false.
  Proof. now do 4 try destruct g as [g | g |]. Qed.

  Definition loads_constant (s : site) (x : shape) : bool :=
    match x, lookup s (constant_loads C) with
    | Accessing at_site Read _ (Global id) n, Some (its_id, its_n) => Pos.eqb at_site s && (id =? its_id) &&
      (n =? its_n)
    | _, _ => false
    end.

  Definition keeps_constants (x : shape) : bool :=
    match x with
    | Accessing _ (Write | Atom | Red) _ (Global id) _ =>
      forallb (fun load => negb (fst (snd load) =? id)) (constant_loads C)
    | _ => true
    end.

  Definition recall_ghost (is_value : bool) (s : site) : positive := if is_value then s~1~1 else s~0~1.

  (** The count of stream [g] is the ghost [g~0]. An offset is doubled, plus 1, so that 0 means none yet. *)
  Definition count_steps (st : stmt) (ghost : positive) : option expr :=
    let recalling s value := if loads_constant s (shape_in st) then Some value else None in
    match ghost, st with
    | xO g, _ => if selects g (shape_in st) then Some (Binary OAdd (Var ghost~1~0) (Const 1)) else None
    | xI (xO s), Load _ _ a => recalling s (Binary OAdd (Binary OMul (Const 2) (beforehand (address a))) (Const 1))
    | xI (xI s), Load _ x _ => recalling s (Var x~0~0)
    | _, _ => None
    end.

  Definition counted_steps (k : kernel) : result := describe count_steps (body k) (counting_keys C) (counting_hints C).

  Definition tally (g : positive) (l : list action) : Z :=
    Z.of_nat (length (filter (fun a => selects g (shape_of a)) l)).

  Lemma tally_app g l l' : tally g (l ++ l') = tally g l + tally g l'.
  Proof. unfold tally. rewrite filter_app, app_length. lia. Qed.

  Lemma tally_one g a : tally g [a] = Z.b2z (selects g (shape_of a)).
  Proof. unfold tally. cbn [filter]. now destruct (selects _ _). Qed.

  Lemma faithful_shape c m : faithful c m -> has_fixed_shape (doing m) = true ->
    shape_in (doing m) = shape_of (performed m) /\
    map (eval c (get (on_entry m))) (operands_in (doing m)) = operands_of (performed m).
  Proof.
    unfold faithful. destruct (performed m); try now intros ->.
    - unfold shape_in, operands_in. now intros (a & -> & -> & -> & -> & -> & _).
    - intros (x & [mask|] & ? & ? & -> & -> & _) Fixed; (split; [| reflexivity]); [| reflexivity].
      assert (Other : c0 <> CSync -> Passing = group_shape (Lanes (eval c (get (on_entry m)) mask) c0)).
      { intros Kind. unfold group_shape, whole_warp. repeat destruct (group_eq_dec _ _); congruence. }
      destruct mask; try reflexivity; apply Other; now intros ->.
    - now intros (? & -> & ->).
  Qed.

  Lemma ghosts_tally c log g : Forall (fun m => shape_in (doing m) = shape_of (performed m)) log ->
    ghosts c count_steps log g~0 = tally g (map performed log).
  Proof.
    induction log as [| m log IH] using rev_ind; [reflexivity|]. intros [Earlier Last%Forall_inv]%Forall_app.
    rewrite ghosts_last, map_app, tally_app, <- IH by assumption. cbn [map]. rewrite tally_one, <- Last.
    unfold advance, count_steps at 1. destruct (selects _ _); cbn; lia.
  Qed.

  Definition noted (is_value : bool) (a : action) : Z :=
    match a with Accessed _ _ _ _ offset n read _ => if is_value then read mod 2 ^ (8 * n) else 2 * offset + 1 | _ =>
      0 end.

  Definition recall (is_value : bool) (s : site) (l : list action) : Z :=
    fold_left (fun last a => if loads_constant s (shape_of a) then noted is_value a else last) l 0.

  Lemma recall_last is_value s l a :
    recall is_value s (l ++ [a]) = if loads_constant s (shape_of a) then noted is_value a else recall is_value s l.
  Proof. apply fold_left_app. Qed.

  Lemma ghosts_recall c log is_value s :
    Forall (fun m => faithful c m /\ shape_in (doing m) = shape_of (performed m)) log ->
    ghosts c count_steps log (recall_ghost is_value s) = recall is_value s (map performed log).
  Proof.
    induction log as [| m log IH] using rev_ind; [reflexivity|].
    intros [Earlier [Faithful Shape]%Forall_inv]%Forall_app.
    rewrite ghosts_last, map_app. cbn [map]. rewrite recall_last, <- IH, <- Shape by assumption. clear IH Earlier.
    unfold advance, faithful in *. destruct (loads_constant s (shape_in (doing m))) eqn:Loads.
    2: { destruct is_value, (doing m); cbn [recall_ghost count_steps]; now rewrite ?Loads. }
    destruct (doing m) as [| | | | | ? x a | | ? ? ? ? [] | | ? ? [[]|] | | | | | | |]; try discriminate;
      [| cbn [shape_in access_of] in Loads; unfold group_shape in Loads; now repeat destruct (group_eq_dec _ _)].
    destruct (performed m); try discriminate; [| now destruct Faithful as (? & ? & ? & ? & ? & _)].
    destruct Faithful as (? & [= <- <- <-] & _ & _ & -> & -> & Read & Fits). unfold fits in Fits.
    destruct is_value; cbn [recall_ghost count_steps noted]; rewrite Loads; cbn [eval apply_binary].
    - rewrite Z.mod_small by lia. now symmetry.
    - now rewrite beforehand_eval.
  Qed.

  (** * Counts in an execution *)

  Variable X : execution.
  Local Notation L := (launch_of X).

  Definition shape_at (e : event) : shape := match action_at X e with Some a => shape_of a | None => Passing end.
  Definition operand_at (e : event) (i : nat) : Z :=
    match action_at X e with Some a => nth i (operands_of a) 0 | None => 0 end.
  Definition count (g : positive) (e : event) : Z := tally g (firstn (index_of e) (trace X (thread_of e))).
  Definition recalled (is_value : bool) (s : site) (e : event) : Z :=
    recall is_value s (firstn (index_of e) (trace X (thread_of e))).

  Lemma shaped_happens e : shape_at e <> Passing -> happens (graph_of X) e.
  Proof. unfold shape_at, happens. cbn. now destruct (action_at X e). Qed.

  Lemma selected_happens g e : selects g (shape_at e) = true -> happens (graph_of X) e.
  Proof. intros Selected. apply shaped_happens. intros Same. now rewrite Same, selects_nothing in Selected. Qed.

  Lemma count_nonneg g e : 0 <= count g e.
  Proof. apply Nat2Z.is_nonneg. Qed.

  Lemma count_next g t i : count g (Event t (S i)) = count g (Event t i) + Z.b2z (selects g (shape_at (Event t i))).
  Proof.
    unfold count, shape_at, action_at. cbn [thread_of index_of]. revert i.
    induction (trace X t) as [| a l IH]; intros [| i]; try (cbn [nth_error]; now rewrite selects_nothing).
    - apply tally_one.
    - rewrite !firstn_cons. cbn [nth_error]. change (a :: ?rest) with ([a] ++ rest).
      rewrite !tally_app, IH. lia.
  Qed.

  Lemma count_le g e f : thread_of e = thread_of f -> (index_of e <= index_of f)%nat -> count g e <= count g f.
  Proof.
    destruct e as [t i], f as [u j]. cbn [thread_of index_of]. intros <-. induction 1; [lia|].
    rewrite count_next. destruct (selects _ _); cbn [Z.b2z]; lia.
  Qed.

  Lemma count_lt g e f : thread_of e = thread_of f -> (index_of e < index_of f)%nat ->
    selects g (shape_at e) = true -> count g e < count g f.
  Proof.
    destruct e as [t i]. intros Same Before Selected. pose proof (count_le g (Event t (S i)) f Same Before) as Later.
    rewrite count_next, Selected in Later. cbn [Z.b2z] in Later. lia.
  Qed.

  Lemma same_event e f : thread_of e = thread_of f -> index_of e = index_of f -> e = f.
  Proof. destruct e, f. cbn. congruence. Qed.

  Lemma count_injective g e f : thread_of e = thread_of f -> selects g (shape_at e) = true ->
    selects g (shape_at f) = true -> count g e = count g f -> e = f.
  Proof.
    intros Same First Second Equal. apply same_event; [assumption|].
    pose proof (fun before => count_lt g e f Same before First).
    pose proof (fun before => count_lt g f e (eq_sym Same) before Second). lia.
  Qed.

  Lemma count_found g j f : 0 <= j < count g f ->
    exists e, thread_of e = thread_of f /\ (index_of e < index_of f)%nat /\ selects g (shape_at e) = true /\
      count g e = j.
  Proof.
    destruct f as [t i]. cbn [thread_of index_of]. induction i as [| i IH]; [cbn; lia|]. rewrite count_next.
    intros Range. destruct (Z_lt_dec j (count g (Event t i))).
    - destruct IH as (e & ? & ? & ?); [lia|]. exists e. auto.
    - exists (Event t i). destruct (selects _ _); cbn [Z.b2z] in Range; repeat split; cbn [index_of]; lia.
  Qed.

  Lemma ordinal_count such g e : (forall x, selects g x = does such x) -> ordinal X such e = count g e.
  Proof.
    intros Same. unfold ordinal, count, tally. do 2 f_equal. apply filter_ext. intros a. rewrite Same.
    destruct a; try reflexivity. cbn [shape_of]. unfold group_shape. now repeat destruct (group_eq_dec _ _).
  Qed.

  Lemma operation_shape e : operation_at X e = operation_in (shape_at e).
  Proof.
    unfold operation_at, shape_at. destruct (action_at X e) as [[]|]; try reflexivity.
    cbn [shape_of]. unfold group_shape. now repeat destruct (group_eq_dec _ _).
  Qed.

  Lemma shape_inverse e : match shape_at e with
    | Accessing s k q b bytes => exists read written,
      action_at X e = Some (Accessed s k q b (operand_at e 1) bytes read written)
    | Operating s op => exists values, action_at X e = Some (Operated s op values)
    | Returning => action_at X e = Some Returned
    | _ => True
    end.
  Proof.
    unfold shape_at, operand_at. destruct (action_at X e) as [[]|]; cbn [shape_of]; eauto.
    unfold group_shape. now repeat destruct (group_eq_dec _ _).
  Qed.

  (** * Every event has a description *)

  Variable k : kernel.
  Hypothesis executed : executes X k.
  Local Notation ds := (steps (counted_steps k)).

  Record fits_step (e : event) (d : description) (v : valuation) : Prop := {
    step_happens : happens (graph_of X) e;
    step_shape : shape_in (statement d) = shape_at e;
    step_facts : Forall (holds (context_of L (thread_of e)) v) (facts (later d));
    step_counts : forall g t, ghost_term g~0 (earlier d) = Some t ->
      eval (context_of L (thread_of e)) v t = count g e;
    step_recalls : forall is_value s t, ghost_term (recall_ghost is_value s) (earlier d) = Some t ->
      eval (context_of L (thread_of e)) v t = recalled is_value s e;
    step_operands : forall i t, term_of (earlier d) (nth i (operands_in (statement d)) (Const 0)) = Some t ->
      eval (context_of L (thread_of e)) v t = operand_at e i
  }.

  Lemma happens_launched e : happens (graph_of X) e -> launched L (thread_of e).
  Proof.
    unfold happens. cbn. destruct (action_at X e) eqn:Action; [intros _ | easy]. eapply action_launched; eassumption.
  Qed.

  Definition counting_goals : list goal :=
    if forallb (fun d => has_fixed_shape (statement d) && keeps_constants (shape_in (statement d))) ds
    then map (fun g => g ++ one_thread k) (goals (counted_steps k)) else impossible.

  (** [d] describes the registers that the thread had at [e], by this log. *)
  Definition in_log (log : list transition) (e : event) (d : description) (v : valuation) : Prop :=
    let c := context_of L (thread_of e) in
    exists m, nth_error log (index_of e) = Some m /\ statement d = doing m /\
      forall x term, term_of (earlier d) x = Some term -> eval c v term = eval c (get (on_entry m)) x.

  Lemma has_logged_step e log : Forall contradictory counting_goals -> happens (graph_of X) e ->
    log_of k X (thread_of e) log -> exists d v, In d ds /\ in_log log e d v /\ fits_step e d v.
  Proof.
    unfold counting_goals. destruct (forallb _ _) eqn:Fixed; [| now intros []%not_impossible].
    rewrite forallb_forall in Fixed. intros Goals Happens Log. pose proof (happens_launched _ Happens) as Launched.
    set (c := context_of L (thread_of e)).
    destruct (describe_sound _ count_steps _ (counting_keys C) (counting_hints C) _ _ Log) as [Trace Described].
    { rewrite Forall_map in Goals. revert Goals. apply Forall_impl. intros g Goal v Holds.
      apply (Goal c v), Forall_app. split; [assumption | apply one_thread_holds; [apply executed | assumption]]. }
    assert (Shapes : forall m, In m log -> shape_in (doing m) = shape_of (performed m) /\
      map (eval c (get (on_entry m))) (operands_in (doing m)) = operands_of (performed m)).
    { intros m Listed. apply faithful_shape; [revert m Listed; eapply Forall_forall, log_faithful, Log|].
      apply in_split in Listed as (past & rest & (d & v & Step & Fits)%Described).
      rewrite <- (same_statement _ _ _ _ _ _ Fits). now apply Fixed, andb_prop in Step. }
    assert (Action : action_at X e = option_map performed (nth_error log (index_of e)))
      by (unfold action_at; now rewrite <- Trace, nth_error_map).
    destruct (nth_error log _) as [m|] eqn:Nth; [| destruct Happens; cbn; now rewrite Action].
    destruct (Shapes m (nth_error_In _ _ Nth)) as [Shape Operands].
    destruct (nth_error_split _ _ Nth) as (past & rest & -> & Length).
    destruct (Described past m rest eq_refl) as (d & v & Step & [Statement Facts Terms _]).
    exists d, v. split; [assumption|]. split; [exists m; eauto using term_of_eval|].
    assert (Past : firstn (index_of e) (trace X (thread_of e)) = map performed past)
      by now rewrite <- Trace, <- Length, firstn_map, firstn_app, Nat.sub_diag, firstn_all, app_nil_r.
    assert (Before : Forall (fun m => faithful c m /\ shape_in (doing m) = shape_of (performed m)) past).
    { apply log_faithful, Forall_app, proj1 in Log. apply Forall_and; [assumption|].
      apply Forall_forall. intros other Listed. apply Shapes, in_or_app. auto. }
    split; unfold shape_at, operand_at, count, recalled; rewrite ?Action, ?Statement, ?Past; auto.
    - intros g t ->%Terms. now apply ghosts_tally, (Forall_and_inv _ _ Before).
    - intros is_value s t ->%Terms. now apply ghosts_recall.
    - intros i t Term. rewrite (term_of_eval _ _ _ _ _ _ _ Terms Term). cbn [option_map]. rewrite <- Operands.
      symmetry. apply (map_nth (eval c (get (on_entry m))) _ (Const 0)).
  Qed.

  Theorem has_step e : Forall contradictory counting_goals -> happens (graph_of X) e ->
    exists d v, In d ds /\ fits_step e d v.
  Proof.
    intros Goals Happens. destruct (has_log _ _ executed (thread_of e)) as [log Log].
    destruct (has_logged_step e log) as (d & v & ? & _ & ?); eauto.
  Qed.
End Streams.
